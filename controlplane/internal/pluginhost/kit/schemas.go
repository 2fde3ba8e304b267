package kit

import (
	_ "embed" // For the controller's schema.
	"maps"
	"slices"
	"strings"
)

//go:embed controller.proto
var controllerSchema []byte

// WriteSchemas writes under dir the .proto files that a plugin in any language is made from, and returns their names.
func WriteSchemas(dir string) ([]string, error) {
	files := map[string][]byte{"muster/plugin/controller.proto": controllerSchema}
	for name, content := range carried() {
		if strings.HasSuffix(name, ".proto") {
			files[strings.TrimPrefix(name, "proto/")] = content
		}
	}
	return slices.Sorted(maps.Keys(files)), writeFiles(dir, files)
}
