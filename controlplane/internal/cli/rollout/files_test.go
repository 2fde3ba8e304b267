package rollout

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/client"
)

func TestKeptFilesAreListedOrCounted(t *testing.T) {
	files := []client.KeptFile{{Name: "a/b\x1b", Mode: "0640", Size: 3}, {Name: "c", Mode: "0777", Link: "a"}}
	r, out := capturedCommands()
	mustSucceed(t, r.showFiles("r1", "", files))
	mustSucceed(t, r.showFiles("r1", "DIR", files))
	wantText(t, out.String(), `
MODE  SIZE  NAME
0640  3 B   "a/b\x1b"
link  -     c -> a
wrote 2 files, 3 B, in DIR
`)
}

func TestARolloutWithoutFilesSaysSo(t *testing.T) {
	r, out := capturedCommands()
	mustSucceed(t, r.showFiles("r1", "DIR", []client.KeptFile{}))
	r.format.JSON = true
	mustSucceed(t, r.showFiles("r1", "DIR", []client.KeptFile{}))
	wantText(t, out.String(), "rollout r1 has kept no files\n{\"files\": []}\n")
}
