package conffile

import (
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
)

// Observed is [Read] for a caller that has observed and read the file in its own way.
func Observed(node *module.Node, info fsattr.Info, text string) *File {
	return &File{File: replace.File{Old: info}, Text: text, node: node}
}
