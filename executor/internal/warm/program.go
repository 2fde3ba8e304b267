package warm

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"embed"
	"io/fs"
	"sync"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

//go:embed python/*.py python/muster_warm/*.py
var sources embed.FS

// serverProgram is a zip that Python runs to become a warm interpreter.
func serverProgram() *module.Content {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	// None of these can fail: they copy from memory to memory.
	root, _ := fs.Sub(sources, "python")
	_ = archive.AddFS(root)
	_ = archive.Close()
	sum := sha256.Sum256(out.Bytes())
	content := &executorv1.Content{Sha256: sum[:], Size: uint64(out.Len()), Inline: out.Bytes()}
	return module.NewContent(content, module.Services{})
}

// digests remembers which common module_utils each payload holds. A payload's path stands for its content.
type digests struct{ byPath sync.Map }

// of returns the digest that the control plane has put in the zip, or "".
func (d *digests) of(payload string) string {
	if digest, known := d.byPath.Load(payload); known {
		return digest.(string)
	}
	archive, err := zip.OpenReader(payload)
	if err != nil {
		return ""
	}
	defer archive.Close()
	digest, _ := fs.ReadFile(archive, "common.sha256") // The last release puts none.
	d.byPath.Store(payload, string(digest))
	return string(digest)
}
