package playbook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// FindInCollection returns the file of a playbook that is named as namespace.collection.playbook. Further dots lead
// into subdirectories.
func FindInCollection(name string, roots []string) (path string, found bool) {
	parts := strings.Split(name, ".")
	if len(parts) < 3 || slices.Contains(parts, "") || strings.Contains(name, "/") {
		return "", false
	}
	extensions := []string{".yml", ".yaml"}
	if extension := filepath.Ext(name); len(parts) > 3 && slices.Contains(extensions, extension) {
		parts = parts[:len(parts)-1]
		extensions = []string{extension}
	}
	for _, root := range roots {
		collection := filepath.Join(strings.TrimSuffix(root, "ansible_collections"), "ansible_collections", parts[0],
			parts[1])
		for _, extension := range extensions {
			path = filepath.Join(collection, "playbooks", filepath.Join(parts[2:]...)+extension)
			if _, err := os.Stat(path); err == nil {
				return path, true
			}
		}
	}
	return "", false
}

// playbookPath takes a name from the command line for a collection's playbook, unless a file has it.
func (c *Compiler) playbookPath(name string) (string, error) {
	if _, err := os.Stat(name); err != nil {
		if path, found := FindInCollection(name, c.CollectionsPath); found {
			name = path
		}
	}
	return filepath.Abs(name)
}

// ownCollection returns the collection that holds a directory, if any. Its playbooks may leave its name out.
func ownCollection(dir string) []string {
	parts := strings.Split(dir, "/")
	for i, part := range slices.Backward(parts) {
		if part == "ansible_collections" && i+2 < len(parts) {
			return []string{parts[i+1] + "." + parts[i+2]}
		}
	}
	return nil
}
