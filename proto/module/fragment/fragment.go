// Package fragment joins the files of a directory, for the two halves of assemble.
package fragment

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/proto/value/pyregex"
)

// maxSize is the largest file that is assembled, since it is held in memory.
const maxSize = 64 << 20

// Args say which files count, and what stands between them.
type Args struct {
	Regexp       string `arg:"regexp" doc:"A Python regular expression. Only files whose names hold a match count."`
	Delimiter    string `arg:"delimiter" doc:"A line to put between the fragments."`
	IgnoreHidden bool   `arg:"ignore_hidden" default:"false" doc:"Leave out the files whose names start with a dot."`
}

// Join reads the regular files of dir in the order of their names.
func (a Args) Join(dir string, read func(path string) ([]byte, error)) ([]byte, error) {
	filter, err := pyregex.Compile(a.Regexp, 0)
	if err != nil {
		return nil, fmt.Errorf("regexp: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var joined, separator []byte
	for _, entry := range entries {
		match, err := filter.Search(entry.Name())
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || match == nil || a.IgnoreHidden && entry.Name()[0] == '.' {
			continue
		}
		if int64(len(joined))+info.Size() > maxSize {
			return nil, fmt.Errorf("the fragments in %s are larger than the limit of %d MiB", dir, maxSize>>20)
		}
		content, err := read(path)
		if err != nil {
			return nil, err
		}
		joined = append(append(joined, separator...), content...)
		separator = nil
		if !bytes.HasSuffix(content, []byte("\n")) {
			separator = []byte("\n")
		}
		if a.Delimiter != "" {
			line := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "\t", `\r`, "\r").Replace(a.Delimiter)
			separator = append(separator, strings.TrimSuffix(line, "\n")+"\n"...)
		}
	}
	return joined, nil
}
