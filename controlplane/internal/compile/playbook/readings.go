package playbook

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

// readings are the files that a fragment was compiled from. A task may rewrite them before the include is reached.
type readings struct {
	// texts holds what each file said, by its path.
	texts map[string]string
	// absent lists the files that a role has lacked, without their extensions.
	absent []string
}

func textOf(root *yaml.Node) string {
	if root == nil || root.Pos.File == nil {
		return ""
	}
	return root.Pos.File.Text
}

// note does nothing on a nil *readings, which a playbook's own unit has.
func (r *readings) note(path string, root *yaml.Node) {
	if r != nil {
		r.texts[path] = textOf(root)
	}
}

// noteVars notes the file of variables at path, or those beneath it.
func (r *readings) noteVars(files *project.Files, path string) {
	if r == nil {
		return
	}
	paths, _ := project.VarsFiles(path) // Whoever reads the variables reports what is wrong.
	for _, path := range paths {
		root, _ := files.Document(path)
		r.note(path, root)
	}
}

func (r *readings) noteAbsent(path string) {
	if r != nil {
		r.absent = append(r.absent, path)
	}
}

// changes returns a digest of all that differs now, and whether anything does.
func (r *readings) changes(files *project.Files) (digest [sha256.Size]byte, changed bool) {
	var differing map[string]string
	differs := func(path string, root *yaml.Node, err error) {
		if differing == nil {
			differing = map[string]string{}
		}
		differing[path] = fmt.Sprint(textOf(root), err)
	}
	for path, text := range r.texts {
		if root, err := files.Document(path); err != nil || textOf(root) != text {
			differs(path, root, err)
		}
	}
	for _, stem := range r.absent {
		if path, found := withExtension(stem); found {
			root, err := files.Document(path)
			differs(path, root, err)
		}
	}
	if differing == nil {
		return digest, false
	}
	var all []byte
	for _, path := range slices.Sorted(maps.Keys(differing)) {
		all = fmt.Appendf(all, "%q %q\n", path, differing[path])
	}
	return sha256.Sum256(all), true
}
