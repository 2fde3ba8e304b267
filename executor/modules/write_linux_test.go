package modules_test

import (
	"bytes"
	"encoding/hex"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// inMountNamespace runs the calling test again in a namespace of its own, and reports whether this is that run.
func inMountNamespace(t *testing.T) bool {
	t.Helper()
	const marker = "MUSTER_TEST_IN_NAMESPACE"
	if os.Getenv(marker) != "" {
		return true
	}
	need(t, os.Geteuid() == 0, "root")
	var output bytes.Buffer
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // This also makes every mount private.
	need(t, cmd.Start() == nil, "the right to make a mount namespace")
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	return false
}

func (s *sandbox) mount(source, target, kind string, flags uintptr, options string) {
	s.Helper()
	if err := unix.Mount(source, s.dir+"/"+target, kind, flags, options); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = unix.Unmount(s.dir+"/"+target, unix.MNT_DETACH) })
}

func TestBindMountedFileIsWrittenInPlace(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	s := newSandbox(t, "echo a >outside; touch hosts")
	s.mount(s.dir+"/outside", "hosts", "", unix.MS_BIND, "")
	s.run(`lineinfile "path": "@/hosts", "line": "b", "mode": "0600"`)
	s.want("cat outside; stat -c %a outside", "a\nb\n600")
	s.run(`copy "content": "c", "dest": "@/hosts"`)
	s.want("ls -A; cat outside", "hosts\noutside\nc")
}

func TestUnsafeWritesInAReadOnlyDirectory(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	s := newSandbox(t, "echo a >outside; mkdir etc")
	s.mount("tmpfs", "etc", "tmpfs", 0, "")
	s.sh("touch etc/f")
	s.mount(s.dir+"/outside", "etc/f", "", unix.MS_BIND, "")
	s.mount("", "etc", "", unix.MS_REMOUNT|unix.MS_RDONLY, "")
	s.wantValues(s.try(`copy "content": "b", "dest": "@/etc/f"`).values,
		`"msg": "Destination @/etc not writable (read-only file system)"`)
	s.run(`copy "content": "b", "dest": "@/etc/f", "unsafe_writes": true`)
	s.want("cat outside", "b")
}

func TestFullDiskLeavesTheOldFileWhole(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	s := newSandbox(t, "mkdir small; touch bound")
	s.mount("tmpfs", "small", "tmpfs", 0, "size=64k")
	s.sh("echo old >small/f")
	s.mount(s.dir+"/small/f", "bound", "", unix.MS_BIND, "")
	for _, dest := range []string{"small/f", "bound"} {
		result := s.try(`copy "dest": "@/` + dest + `", "content": "` + strings.Repeat("x", 200<<10) + `"`)
		s.wantValues(result.values, `"msg": "write @/`+dest+`: no space left on device"`)
		s.want("ls -A small; cat small/f", "f\nold")
	}
}

func TestExtendedAttributesAndACLSurviveAWrite(t *testing.T) {
	s := newSandbox(t, "echo a >f")
	// The owner and user 1000 may read and write, as far as the mask allows; the group may read.
	acl := func(mask string) []byte {
		data, _ := hex.DecodeString(
			"02000000" + "01000600ffffffff" + "02000600e8030000" + "04000400ffffffff" + "1000" + mask + "00ffffffff" + "20000000ffffffff")
		return data
	}
	path := s.dir + "/f"
	need(
		t,
		unix.Setxattr(path, "user.note", []byte("kept"), 0) == nil &&
			unix.Setxattr(path, "system.posix_acl_access", acl("06"), 0) == nil,
		"a file system with extended attributes and ACLs",
	)
	s.run(`copy "content": "b", "dest": "@/f", "mode": "0640"`)
	for name, want := range map[string][]byte{"user.note": []byte("kept"), "system.posix_acl_access": acl("04")} {
		got := make([]byte, 100)
		if size, err := unix.Getxattr(path, name, got); err != nil || !bytes.Equal(got[:size], want) {
			t.Errorf("%s is %x (%v), want %x", name, got, err, want)
		}
	}
}

func TestFlagsConvergeAndSurviveAWrite(t *testing.T) {
	s := newSandbox(t, "echo a >f")
	const task = `file "path": "@/f", "attributes": "+d"`
	need(t, !s.try(task).GetFailed(), "a file system with chattr flags")
	s.run(`copy "content": "b", "dest": "@/f"`)
	if s.run(task).GetChanged() {
		t.Error("the flag was lost")
	}
	s.wantValues(s.run(`stat "path": "@/f"`).values, `"stat.attributes.0": "nodump"`)
	if !s.run(`file "path": "@/f", "attributes": "-d"`).GetChanged() || !s.run(task, checkMode).GetChanged() {
		t.Error("the flag was not removed")
	}
}
