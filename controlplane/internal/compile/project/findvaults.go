package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

// Places says where a run may come to read variables and tasks.
type Places struct {
	// Playbooks are searched together with their directories.
	Playbooks []string
	// Dirs are other directories, such as those of roles. They need not exist.
	Dirs []string
	// Inventories are files or directories whose vaults hold variables, whatever their names.
	Inventories []string
}

// FindVaults registers, in the background, the encrypted files and the !vault values
// beneath the places, and in the files elsewhere that those include.
func (f *Files) FindVaults(places Places) {
	if len(f.keyring.Identities) == 0 {
		return
	}
	f.secrets.Expect(func() {
		search := vaultSearch{files: f, seen: map[string]bool{}}
		for _, path := range places.Playbooks {
			search.playbookDirs = append(search.playbookDirs, filepath.Dir(path))
		}
		for _, path := range slices.Concat(places.Playbooks, places.Inventories) {
			search.file(path, f.registerVariables)
		}
		for _, dir := range places.Inventories {
			if isDirectory(dir) {
				search.tree(dir, f.registerInInventory)
			}
		}
		for _, dir := range slices.Concat(search.playbookDirs, places.Dirs) {
			search.tree(dir, f.registerByPlace)
		}
	})
}

// vaultSearch passes over what it cannot read, which is an error only to a task that needs it.
type vaultSearch struct {
	files        *Files
	playbookDirs []string
	// seen has the real path of each file and directory, since links may form a ring.
	seen map[string]bool
	// encrypted counts the bytes of the encrypted files so far.
	encrypted int64
}

// isNew returns true once for each file or directory.
func (s *vaultSearch) isNew(path string) bool {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	// Reading the kernel's files can block, or change something.
	isKernels := strings.HasPrefix(path+"/", "/proc/") || strings.HasPrefix(path+"/", "/sys/")
	if err != nil || isKernels || s.seen[path] {
		return false
	}
	s.seen[path] = true
	return true
}

// tree searches the nearest directories first and gives up in the end: a playbook may lie in a home directory.
// Choose says how to register an encrypted file, given its path from the name of top on.
func (s *vaultSearch) tree(top string, choose func(path string) (register func(plaintext string))) {
	const mostEntries = 50_000
	waiting := []string{top}
	for count := 0; len(waiting) > 0 && count < mostEntries; waiting = waiting[1:] {
		dir := waiting[0]
		if !s.isNew(dir) {
			continue
		}
		entries, _ := os.ReadDir(dir)
		count += len(entries)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			isDir := entry.IsDir() || entry.Type() == fs.ModeSymlink && isDirectory(path)
			switch {
			case isDir && !belongsToATool(path):
				waiting = append(waiting, path)
			case !isDir && (hasVarsExtension(path) || isEncrypted(path, entry.Type())):
				beneath, _ := filepath.Rel(top, path)
				s.file(path, choose(filepath.Join(filepath.Base(top), beneath)))
			}
		}
	}
}

// isEncrypted is [IsVault] for every file of a tree. It opens no pipe or
// device, and goes without an [os.File], which would double the time.
func isEncrypted(path string, kind fs.FileMode) bool {
	if kind == fs.ModeSymlink {
		info, err := os.Stat(path)
		return err == nil && info.Mode().IsRegular() && IsVault(path)
	}
	if !kind.IsRegular() {
		return false
	}
	file, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(file)
	var head [enoughForHeader]byte
	size, err := syscall.Read(file, head[:])
	return err == nil && vault.IsEncrypted(head[:size])
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// belongsToATool reports whether a directory is another program's own, and holds nothing that a playbook includes.
func belongsToATool(dir string) bool {
	name := filepath.Base(dir)
	inCollection := filepath.Base(filepath.Join(dir, "../../..")) == "ansible_collections"
	if inCollection {
		return name != "roles" && name != "playbooks"
	}
	tools := []string{".git", ".hg", ".svn", ".ssh", ".cache", ".terraform", "node_modules", "site-packages"}
	return slices.Contains(tools, name)
}

// encryptedFile has a file registered before any task reads it, since a node may print it from an earlier run.
func (s *vaultSearch) encryptedFile(ciphertext []byte, register func(plaintext string)) {
	const largest, mostInAll = 1 << 20, 16 << 20
	size := int64(len(ciphertext))
	if size > largest || s.encrypted+size > mostInAll {
		return
	}
	s.encrypted += size
	s.files.inBackground(func() { _, _ = s.files.decrypt(ciphertext, register) })
}

// file searches a file for !vault values and includes, or if it is encrypted, gives its content to register.
func (s *vaultSearch) file(path string, register func(plaintext string)) {
	largest := int64(16 << 20)
	if filepath.Ext(path) == "" { // A large one is a program or data.
		largest = 1 << 20
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > largest || !s.isNew(path) {
		return
	}
	data, err := source.ReadBytes(path)
	if err != nil {
		return
	}
	if vault.IsEncrypted(data) {
		s.encryptedFile(data, register)
		return
	}
	file, err := source.NewFile(s.files.Shown(path), data)
	if err != nil {
		return
	}
	s.files.openInline(file)
	isUsed := func(keyword string) bool { return strings.Contains(file.Text, keyword) }
	if !slices.ContainsFunc(includeKeywords, isUsed) {
		return
	}
	root, err := yaml.Parse(file)
	if err == nil && root != nil {
		s.includes(root, filepath.Dir(path), false)
	}
}

var includeKeywords = []string{"vars_files", "include_vars", "include_tasks", "import_tasks", "import_playbook"}

// includes searches what the text beneath an include may name. Dir is that of the node's file.
func (s *vaultSearch) includes(node *yaml.Node, dir string, included bool) {
	if included && node.IsText() {
		s.named(node.Text, dir)
	}
	for _, item := range node.Items {
		s.includes(item, dir, included)
	}
	for _, pair := range node.Pairs {
		keyword := pair.Key.Text[strings.LastIndexByte(pair.Key.Text, '.')+1:]
		if pair.Value != nil {
			s.includes(pair.Value, dir, included || slices.Contains(includeKeywords, keyword))
		}
	}
}

var (
	playbookDirTag = regexp.MustCompile(`^\{\{\s*playbook_dir\s*\}\}/`)
	pathArgument   = regexp.MustCompile(`(?:^|\s)(?:file|dir)=["']?([^\s"']+)`)
)

// named searches a file or a directory. A template in its name stands for any text.
func (s *vaultSearch) named(name, dir string) {
	pattern := templateTags.ReplaceAllString(playbookDirTag.ReplaceAllString(name, "./"), "*")
	if argument := pathArgument.FindStringSubmatch(pattern); argument != nil {
		pattern = argument[1]
	}
	for _, candidate := range append(SearchPath{dir}, s.playbookDirs...).Candidates("", pattern) {
		matches, _ := filepath.Glob(candidate)
		for _, path := range matches {
			switch {
			case path == candidate && isDirectory(path):
				s.tree(path, s.files.registerByPlace)
			case path == candidate || hasVarsExtension(path):
				s.file(path, s.files.registerVariables)
			}
		}
	}
}
