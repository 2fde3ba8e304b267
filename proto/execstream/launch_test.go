package execstream_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
)

func TestLastWordsArriveWhileAnotherProcessHoldsStandardError(t *testing.T) {
	// The holder ends with the test, when its input closes.
	held, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	defer release.Close()
	cmd := exec.Command("/bin/sh", "-c", "cat <&3 >/dev/null & echo hung up >&2; exit 255")
	cmd.ExtraFiles = []*os.File{held}

	_, err = execstream.Launcher{Secrets: mask.NewSet(), Patience: time.Minute}.Launch(t.Context(), cmd)
	login, ok := errors.AsType[*execstream.LoginError](err)
	if !ok || login.Said != "hung up" || login.ExitCode != 255 {
		t.Errorf("got %#v", err)
	}
}

func TestAnExcusedLoginOutlastsItsPatience(t *testing.T) {
	excuses := 0
	_, err := execstream.Launcher{
		Secrets:  mask.NewSet(),
		Patience: 50 * time.Millisecond,
		Excused: func() time.Time {
			excuses++
			if excuses < 3 {
				return time.Now().Add(time.Second / 4)
			}
			return time.Time{}
		},
	}.Launch(t.Context(), exec.Command("cat"))
	login, ok := errors.AsType[*execstream.LoginError](err)
	if !ok || !login.Silent || excuses != 3 {
		t.Errorf("got %v after %d excuses", err, excuses)
	}
}

// The stray line stands for a password that nothing has taken.
func TestADeferredScriptRunsAfterStrayInputAndExplainsARejection(t *testing.T) {
	for status, want := range map[string]string{"126": "set ansible_remote_tmp", "1": "the disk has room"} {
		dir := t.TempDir()
		program := filepath.Join(dir, "program")
		if err := os.WriteFile(program, []byte("#!/bin/sh\nexit "+status+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		argv := execstream.Receiver()
		if strings.Contains(strings.Join(argv, " "), "$") {
			t.Error("sudo -i would expand the command")
		}
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = dir
		var stray sync.Once
		_, err := execstream.Launcher{
			Secrets:  mask.NewSet(),
			Patience: time.Minute,
			Deferred: &execstream.Bootstrap{Directory: filepath.Join(dir, "it's here")},
			Binary:   func(execstream.Platform) (execstream.Binary, error) { return execstream.ReadBinary(program) },
			Overhear: func(_ []byte, input io.WriteCloser) {
				stray.Do(func() { _, _ = io.WriteString(input, "touch ran\n") })
			},
		}.Launch(t.Context(), cmd)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "it's here/muster-") {
			t.Errorf("status %s: got %v", status, err)
		}
		if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
			t.Error("the stray line was run")
		}
	}
}
