package modules_test

import "testing"

func TestEmptyingALinkedFileRemovesOnlyTheLink(t *testing.T) {
	s := newSandbox(t, `printf '#Ansible: job\n@daily root true\n' >table; ln -s table cron
printf '[own]\nname = own\n' >repos; ln -s repos own.repo`)
	s.run(`cron "name": "job", "cron_file": "@/cron", "user": "root", "state": "absent"`)
	s.run(`yum_repository "name": "own", "reposdir": "@", "state": "absent"`)
	s.want("ls | xargs", "repos table")
}

func TestAFailedUpdateBringsALinkedSourceBack(t *testing.T) {
	if movedToRoot(t, "apt-get") {
		return
	}
	s := newSandbox(t, `rm -rf /etc/apt/sources.list*; mkdir /etc/apt/sources.list.d
echo 'deb copy:/missing ./' >/etc/apt/sources.list
echo 'deb copy:/srv ./' >own.list; ln -s $PWD/own.list /etc/apt/sources.list.d`)
	result := s.try(`apt_repository "repo": "deb copy:/srv ./", "state": "absent", "update_cache_retries": 1`)
	if !result.GetFailed() {
		t.Fatal("the update must fail")
	}
	s.want("readlink /etc/apt/sources.list.d/own.list; cat own.list", s.dir+"/own.list\ndeb copy:/srv ./")
}
