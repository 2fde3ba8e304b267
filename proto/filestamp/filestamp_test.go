package filestamp

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARewriteShowsThoughSizeAndTimeAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Of(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	built := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	write := func(content string) Stamp {
		written := errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, built, built))
		stamp, err := Of(path)
		if err := errors.Join(written, err); err != nil {
			t.Fatal(err)
		}
		return stamp
	}
	first := write("version=1")
	time.Sleep(settleTime)
	if again, _ := Of(path); again != first || !again.IsSettled() || !again.IsRegular() {
		t.Errorf("untouched, %+v became %+v", first, again)
	}
	if second := write("version=2"); second == first {
		t.Errorf("the stamp is still %+v", second)
	}
}
