// Package project reads the files of a playbook project: decrypting vaults,
// marking trusted text, and parsing each file once.
package project

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/filestamp"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Files reads a project. It is safe for concurrent use.
type Files struct {
	// Managed is the pattern of ansible_managed.
	Managed string
	// Public names the variables that are no secrets, though a vault holds them.
	Public []string
	// UniqueKeys is as in [source.File].
	UniqueKeys bool

	keyring *vault.Keyring
	secrets *mask.Set
	workDir string

	documents cache[string, *yaml.Node]
	variables cache[string, *value.Map]
	templates cache[templateKey, *jinja.Template]
	// varsRead maps each file of variables to its *yaml.Node.
	varsRead sync.Map
	digests  cache[string, Digest]
	versions versions
	inline   inlineVaults
	// turns keeps decryption in the background to the number of processors.
	turns    chan struct{}
	mentions mentions
}

type templateKey struct {
	path   string
	syntax jinja.Syntax
}

// New returns a reader that registers what it decrypts with secrets.
func New(keyring *vault.Keyring, secrets *mask.Set) *Files {
	workDir, _ := os.Getwd() // Without it, paths are shown in full.
	return &Files{keyring: keyring, secrets: secrets, workDir: workDir, turns: make(chan struct{}, runtime.NumCPU())}
}

// Decoder turns nodes of trusted files into values.
func (f *Files) Decoder() yaml.Decoder {
	return yaml.Decoder{Text: jinja.Trust, Key: jinja.TrustKey, Vault: f.vaulted}
}

// Shown returns path as messages name it: relative, when it is beneath the working directory.
func (f *Files) Shown(path string) string {
	if relative, ok := strings.CutPrefix(path, f.workDir+"/"); ok && f.workDir != "" {
		return relative
	}
	return path
}

// Source reads a text file, decrypting it if it is a vault.
func (f *Files) Source(path string) (*source.File, error) {
	stored, err := source.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return f.sourceOf(path, stored)
}

func (f *Files) sourceOf(path string, stored []byte) (*source.File, error) {
	data, encrypted, err := f.open(path, stored, f.registerVariables)
	if err != nil {
		return nil, err
	}
	file, err := source.NewFile(f.Shown(path), data)
	if err == nil {
		file.Confidential = encrypted
		file.UniqueKeys = f.UniqueKeys
		f.openInline(file)
		f.mentions.note(file.Text)
	}
	return file, err
}

// Data reads a file byte for byte. A vault is decrypted, and its content becomes a secret.
func (f *Files) Data(path string) ([]byte, error) {
	data, _, err := f.read(path, f.registerWhole)
	return data, err
}

func (f *Files) read(path string, register func(plaintext string)) (data []byte, encrypted bool, err error) {
	stored, err := source.ReadBytes(path)
	if err != nil {
		return nil, false, err
	}
	return f.open(path, stored, register)
}

// open returns what is no vault as it is.
func (f *Files) open(path string, stored []byte, register func(string)) (data []byte, encrypted bool, err error) {
	if !vault.IsEncrypted(stored) {
		return stored, false, nil
	}
	data, err = f.decrypt(stored, register)
	if err != nil {
		return nil, false, &DecryptError{fmt.Errorf("%s: %w", f.Shown(path), err)}
	}
	return data, true, nil
}

// Document parses a YAML file.
func (f *Files) Document(path string) (*yaml.Node, error) {
	return f.documents.get(path, path, func() (*yaml.Node, error) {
		file, err := f.Source(path)
		if err != nil {
			return nil, err
		}
		return yaml.Parse(file)
	})
}

// Vars reads a file of variables; an empty one gives nil. The values in a vault become secrets.
func (f *Files) Vars(path string) (*value.Map, error) {
	return f.variables.get(path, path, func() (*value.Map, error) {
		root, err := f.Document(path)
		if err != nil {
			return nil, err
		}
		return f.variablesIn(path, root)
	})
}

func (f *Files) variablesIn(path string, root *yaml.Node) (*value.Map, error) {
	if root.IsNull() {
		return nil, nil
	}
	maps := []*yaml.Node{root}
	if len(root.Items) > 0 { // Older files hold a list of maps.
		maps = root.Items
	}
	var variables *value.Map
	for _, n := range maps {
		more, ok := f.Decoder().Value(n).(*value.Map)
		if !ok {
			return nil, source.Errorf(root.Pos, "a file of variables must hold a map of names to values").
				WithHint("write each as `name: value`")
		}
		variables = vars.Replace.Combine(variables, more)
	}
	f.varsRead.Store(path, root)
	return variables, nil
}

// VarsRead returns the files of variables that have been read, in the order of their names.
func (f *Files) VarsRead() (roots []*yaml.Node) {
	for _, root := range f.varsRead.Range {
		roots = append(roots, root.(*yaml.Node))
	}
	slices.SortFunc(roots, func(a, b *yaml.Node) int { return strings.Compare(a.Pos.File.Path, b.Pos.File.Path) })
	return roots
}

// Template parses a template file, whose bytes are kept as they are.
func (f *Files) Template(path string, syntax jinja.Syntax) (*jinja.Template, error) {
	return f.templates.get(templateKey{path, syntax}, path, func() (*jinja.Template, error) {
		// It is read when it is checked, and again for each host. All but the first would find a pipe empty.
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
			return nil, fmt.Errorf("the template %s is a pipe, which can be read only once; save it to a file", path)
		}
		data, encrypted, err := f.read(path, f.registerLiterals)
		if err != nil {
			return nil, err
		}
		file := &source.File{Path: f.Shown(path), Text: string(data), Confidential: encrypted}
		f.mentions.note(file.Text)
		return jinja.ParseFile(file, syntax)
	})
}

// cache keeps what was made of a file for as long as the file looks the same:
// a task on the control plane may rewrite it in the middle of a run.
type cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*cacheEntry[V]
}

type cacheEntry[V any] struct {
	stamp filestamp.Stamp
	load  func() (V, error)
}

func (c *cache[K, V]) get(key K, path string, load func() (V, error)) (V, error) {
	stamp, err := filestamp.Of(path)
	if err != nil || !stamp.IsRegular() || !stamp.IsSettled() {
		return load()
	}
	c.mu.Lock()
	entry, ok := c.entries[key]
	if !ok || entry.stamp != stamp {
		entry = &cacheEntry[V]{stamp, sync.OnceValues(load)}
		if c.entries == nil {
			c.entries = map[K]*cacheEntry[V]{}
		}
		c.entries[key] = entry
	}
	c.mu.Unlock()
	return entry.load()
}

// VarsAt reads the variables of a file, or of all the files beneath a directory.
func (f *Files) VarsAt(path string, rule vars.Rule) (all *value.Map, err error) {
	files, err := VarsFiles(path)
	for _, file := range files {
		variables, err := f.Vars(file)
		if err != nil {
			return nil, err
		}
		all = rule.Combine(all, variables)
	}
	return all, err
}

// VarsFiles lists the variable files at path: itself, or those beneath it in name order.
func VarsFiles(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	// The slash follows a link to the directory.
	err = filepath.WalkDir(path+"/", func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && name != path+"/" && strings.HasPrefix(entry.Name(), ".")
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err == nil && !hidden && !entry.IsDir() && hasVarsExtension(name):
			files = append(files, name)
		}
		return err
	})
	return files, err
}

func hasVarsExtension(name string) bool {
	extension := filepath.Ext(name)
	return extension == "" && !strings.HasSuffix(name, "~") || extension == ".yml" || extension == ".yaml" ||
		extension == ".json"
}
