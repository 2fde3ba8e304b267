package modules_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"os"
	"strings"
	"testing"
)

// tarOf reads members written as "name", "name/", "name -> target" and "name => hard link's target".
func tarOf(t testing.TB, members ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, member := range members {
		header := &tar.Header{
			Name:     member,
			Mode:     0o755,
			Typeflag: tar.TypeReg,
			Size:     3,
			Uid:      os.Getuid(),
			Gid:      os.Getgid(),
		}
		if name, target, found := strings.Cut(member, " -> "); found {
			header.Name = name
			header.Linkname = target
			header.Typeflag = tar.TypeSymlink
			header.Size = 0
		} else if name, target, found := strings.Cut(member, " => "); found {
			header.Name = name
			header.Linkname = target
			header.Typeflag = tar.TypeLink
			header.Size = 0
		} else if strings.HasSuffix(member, "/") {
			header.Typeflag, header.Size = tar.TypeDir, 0
		}
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write([]byte("new")[:header.Size])
	}
	_ = w.Close()
	return out.Bytes()
}

func (s *sandbox) write(name string, data []byte) {
	s.Helper()
	if err := os.WriteFile(s.dir+"/"+name, data, 0o644); err != nil {
		s.Fatal(err)
	}
}

const (
	besideAVictim = "mkdir -p out/d victim; echo old >victim/f; ln -s ../victim out/planted; ln -s d out/inner"
	unpackA       = `unarchive "src": "@/a", "dest": "@/out", "mode": "0777"`
	victimIsWhole = `test "$(ls victim)" = f; holds victim/f 'old\n'; is victim/f 644; is victim 755; test -n "$(find victim/f -links 1)"`
)

func TestArchiveStaysInItsDestination(t *testing.T) {
	for members, refusal := range map[string]string{
		"ok, ../victim/f":                "leads outside",
		"d/../../victim/f":               "leads outside",
		"@/victim/f":                     "",
		"l -> ../victim, l/f":            "lies beneath",
		"l -> @/victim, l/":              "both a directory and",
		"l -> ../victim/f, l":            "",
		"h => ../victim/f":               "hard link",
		"h => @/victim/f, h":             "hard link",
		"l -> ../victim/f, h => l, h":    "",
		"h => planted/f":                 "hard link",
		"planted/f":                      "through a link",
		"planted/":                       "through a link",
		"d/l -> ../../victim, inner/l/f": "unpack",
		". -> ../victim":                 "would replace the destination",
	} {
		t.Run(members, func(t *testing.T) {
			s := newSandbox(t, besideAVictim)
			s.write("a", tarOf(t, strings.Split(strings.ReplaceAll(members, "@", s.dir), ", ")...))
			result := s.try(unpackA)
			message := result.values.Text("msg")
			if result.GetFailed() != (refusal != "") || !strings.Contains(message, refusal) {
				t.Errorf("it said %q, want %q", message, refusal)
			}
			s.sh(modeIs + victimIsWhole + "; test ! -e out/ok")
		})
	}
}

func TestZipStaysInItsDestination(t *testing.T) {
	s := newSandbox(t, besideAVictim)
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	if _, err := w.Create("../victim/f"); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	s.write("a", out.Bytes())
	s.wantValues(s.try(unpackA).values,
		`"msg": "cannot unpack @/a: the member \"../victim/f\" leads outside the destination"`)
	s.sh(modeIs + victimIsWhole)
}

func TestDamagedArchiveChangesNothing(t *testing.T) {
	needPrograms(t, "zip")
	for given, options := range map[string]string{
		"echo text >a": "", ": >a": "",
		"seq 99999 >t/z; tar czf b t/x t/z; head -c 9999 b >a":     "",
		"tar cf - t | gzip >b; (head -c -8 b; printf 12345678) >a": "",
		"zip -qr -P secret a.zip t; mv a.zip a":                    "",
		"tar cf a t":                                               `, "include": "none"`,
		"tar cf a t/x":                                             `, "extra_opts": "--to-command=sh"`,
		"tar cf a t/s":                                             `, "extra_opts": ["--transform=s/t/../"]`,
	} {
		s := newSandbox(t, someTree+"; mkdir out; "+given)
		before := s.snapshot()
		if !s.try(unpackA + options).GetFailed() {
			t.Errorf("it did not fail after %s", given)
		}
		s.wantUntouched(before, given)
	}
}

func FuzzArchiveStaysInItsDestination(f *testing.F) {
	f.Add(tarOf(f, "d/", "l -> ../victim", "f", "h => f"))
	f.Add(tarOf(f, "inner/l -> ../../victim/f", "d/l"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		s := newSandbox(t, besideAVictim)
		s.write("a", archive)
		if message := s.try(unpackA).values.Text("msg"); strings.Contains(message, "crashed") {
			t.Error(message)
		}
		s.sh(modeIs + victimIsWhole)
	})
}
