package modules_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

func TestConcurrentEditsOfOneFileAllLand(t *testing.T) {
	s := newSandbox(t, "touch f; ln -s f l")
	var edits sync.WaitGroup
	for i := range 24 {
		call := s.call(fmt.Sprintf(`lineinfile "path": "@/%c", "line": "host%d"`, "fl"[i%2], i))
		edits.Go(func() { s.send(t.Context(), call) })
	}
	edits.Wait()
	s.want("sort -u f | grep -c host", "24")
}

func TestRejectedContentLeavesNothing(t *testing.T) {
	for task, returns := range map[string]string{
		`copy "content": "new", "dest": "@/f", "backup": true, "validate": "grep old %s"`:       `"msg": "failed to validate", "exit_status": 1`,
		`copy "content": "new", "dest": "@/f", "checksum": "00"`:                                `"expected_checksum": "00"`,
		`lineinfile "path": "@/f", "line": "a", "validate": "sh -c 'printf no >&2; exit 4' %s"`: `"msg": "failed to validate: rc:4 error:no"`,
	} {
		s := newSandbox(t, "echo old >f")
		s.wantValues(s.try(task).values, returns)
		s.want("ls -A; cat f", "f\nold")
	}
}

// offerZeros makes a call's content large, and fetched in chunks.
func offerZeros(s *sandbox, call *executorv1.Call, size int, fetched func(offset int64) error) {
	zeros := make([]byte, module.ChunkSize)
	digest := sha256.New()
	for range size / len(zeros) {
		digest.Write(zeros)
	}
	call.Content = &executorv1.Content{Sha256: digest.Sum(nil), Size: uint64(size)}
	s.services.Fetch = func(_ context.Context, _ []byte, offset int64, length int) ([]byte, error) {
		return zeros[:length], fetched(offset)
	}
}

func TestLargeContentIsStreamedAndSentOnlyWhenNeeded(t *testing.T) {
	const size = 32 << 20
	s := newSandbox(t, "")
	call := s.call(`copy "dest": "@/f"`)
	offerZeros(s, call, size, func(int64) error { return nil })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	first := s.send(t.Context(), call)
	s.services.Fetch = nil
	second := s.send(t.Context(), call)
	runtime.ReadMemStats(&after)
	if !first.GetChanged() || first.GetDiffs()[0].GetOmitted() == "" || second.GetChanged() || second.GetFailed() {
		t.Errorf("got %v and then %v", first.Result, second.Result)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("it allocated %d bytes", allocated)
	}
	s.wantValues(second.values, fmt.Sprintf(`"size": %d, "checksum": %q`, size, first.values.Text("checksum")))
}

func TestCancelledTransferIsPrivateAndLeavesNothing(t *testing.T) {
	s := newSandbox(t, "echo old >f")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	call := s.call(`copy "dest": "@/f"`)
	private := make(chan string, 1)
	offerZeros(s, call, 8<<20, func(offset int64) error {
		if offset == 4<<20 {
			private <- s.sh("find . -name '.muster-*' -perm 600")
			cancel()
		}
		return ctx.Err()
	})
	if result := s.send(ctx, call); !result.GetFailed() || len(private) == 0 || <-private == "" {
		t.Errorf("the partial file was not private, or the call went on: %v", result.Result)
	}
	s.want("ls -A; cat f", "f\nold")
}

type oneSecret string

func (secret oneSecret) Exposed(text string) bool { return strings.Contains(text, string(secret)) }

func TestSecretInAWorldReadableFile(t *testing.T) {
	for task, exposed := range map[string]bool{
		`copy "content": "hunter2", "dest": "@/d/", "_original_basename": "f"`: true,
		`copy "content": "hunter2", "dest": "@/new", "mode": "0640"`:           false,
		`copy "content": "hunter2", "dest": "@/private", "mode": "o+r"`:        true,
		`copy "content": "hunter2!", "dest": "@/private"`:                      false,
		`lineinfile "path": "@/public", "line": "key=hunter2"`:                 true,
		`lineinfile "path": "@/public", "line": "key=hunter2", "mode": "o="`:   false,
	} {
		s := newSandbox(t, "touch public; printf hunter2 >private; chmod 600 private")
		s.services.Secrets = oneSecret("hunter2")
		before := s.snapshot()
		if warned := len(s.run(task, checkMode).GetWarnings()) > 0; warned != exposed {
			t.Errorf("%s: warned=%t", task, warned)
		}
		refused := s.try(task, func(call *executorv1.Call) { call.StrictSecrets = true }).GetFailed()
		if refused != exposed {
			t.Errorf("%s: refused=%t", task, refused)
		} else if refused {
			s.wantUntouched(before, task)
		}
	}
}

func TestDiffs(t *testing.T) {
	for task, want := range map[string]string{
		`copy "content": "b\n", "dest": "@/f"`:  "@/f|@/f|a\n|b\n",
		`copy "content": "b\n", "dest": "@/g"`:  "|@/g||b\n",
		`lineinfile "path": "@/f", "line": "b"`: "@/f (content)|@/f (content)|a\n|a\nb\n",
		`file "path": "@/f", "mode": "u+x"`: "||{\n    \"mode\": \"0644\",\n    \"path\": \"@/f\"\n}\n|" +
			"{\n    \"mode\": \"0744\",\n    \"path\": \"@/f\"\n}\n",
	} {
		s := newSandbox(t, "echo a >f")
		d := s.run(task).GetDiffs()[0]
		got := fmt.Sprintf("%s|%s|%s|%s", d.GetBeforeHeader(), d.GetAfterHeader(), d.GetBefore(), d.GetAfter())
		got = strings.ReplaceAll(got, s.dir, "@")
		if got != want {
			t.Errorf("%s shows %q, want %q", task, got, want)
		}
	}
}

func TestAccountsKnownOnlyToGetent(t *testing.T) {
	s := newSandbox(t, `touch f; chmod 4755 f; cat >getent <<-'END'
		#!/bin/sh
		test -e "$0.ready" || exit 2
		case "$1 $2" in
		"passwd remote" | "passwd 54321") echo remote:*:54321:54322::/home/remote:/bin/sh ;;
		"group staffers" | "group 54322") echo staffers:*:54322: ;;
		*) exit 2 ;;
		esac
	END
	chmod +x getent`)
	const task = `file "path": "@/f", "owner": "remote", "group": "staffers", "mode": "4755"`
	fake := environment("PATH=" + s.dir)
	s.wantValues(s.try(task, fake).values, `"msg": "chown failed: failed to look up user remote"`)
	s.sh("touch getent.ready")
	if got := s.run(task, checkMode, fake).GetChanges(); len(got) != 2 {
		t.Errorf("once the accounts exist, it plans %q", got)
	}
	need(t, os.Getuid() == 0, "root, to change an owner")
	s.wantValues(s.run(task, fake).values,
		`"uid": 54321, "owner": "remote", "gid": 54322, "group": "staffers", "mode": "04755"`)
	s.wantValues(s.run(`copy "content": "x", "dest": "@/f"`, fake).values,
		`"owner": "remote", "group": "staffers", "mode": "04755"`)
	s.wantValues(s.run(`file "path": "@/f", "owner": 54399`, fake).values, `"owner": "54399"`)
}

func TestNewFileTakesTheGroupOfASetgidDirectory(t *testing.T) {
	need(t, os.Getuid() == 0, "root, to change a group")
	s := newSandbox(t, "chgrp 54322 .; chmod g+s .")
	s.wantValues(s.run(`copy "content": "x", "dest": "@/f"`, environment("PATH="+s.dir)).values,
		`"gid": 54322, "mode": "0644"`)
}
