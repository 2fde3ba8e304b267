package galaxy

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// Installed is a role or a collection on this machine.
type Installed struct {
	Name string
	// Version is empty if nothing says.
	Version string
}

// InstalledRoles lists, by name, the roles in a directory. Like ansible-galaxy, it knows a role by its meta file.
func InstalledRoles(dir string) (roles []Installed, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		role := filepath.Join(dir, entry.Name())
		if exists(filepath.Join(role, "meta/main.yml")) || exists(filepath.Join(role, "meta/main.yaml")) {
			info, _ := readYAML(filepath.Join(role, installInfo)) // A role that was put there by hand has none.
			roles = append(roles, Installed{Name: entry.Name(), Version: text(info.Get("version"))})
		}
	}
	return roles, err
}

// CollectionsDir returns the directory ansible_collections that an entry of collections_path stands for.
func CollectionsDir(root string) string {
	return filepath.Join(strings.TrimSuffix(filepath.Clean(root), "ansible_collections"), "ansible_collections")
}

// InstalledCollections lists, by name, the collections in a directory ansible_collections.
func InstalledCollections(dir string) (collections []Installed, err error) {
	namespaces, err := os.ReadDir(dir)
	for _, namespace := range namespaces {
		entries, _ := os.ReadDir(filepath.Join(dir, namespace.Name())) // A file is no namespace.
		for _, entry := range entries {
			name := namespace.Name() + "." + entry.Name()
			tree := filepath.Join(dir, namespace.Name(), entry.Name())
			if checkCollectionName(name) != nil || entry.Name() == "__pycache__" || !exists(tree+"/") {
				continue
			}
			described, _ := readCollection(tree) // A run uses one without a description too.
			collections = append(collections, Installed{Name: name, Version: cmp.Or(described, &candidate{}).version})
		}
	}
	return collections, err
}
