// Package source holds the files that users write, positions in them, and
// errors that point at those positions.
package source

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize bounds a playbook, inventory, variable file or template.
const MaxFileSize = 128 << 20

// File is the text of one source.
type File struct {
	// Path is how errors name the file.
	Path string
	Text string
	// Confidential keeps the text out of errors, as for a decrypted vault.
	Confidential bool
	// UniqueKeys makes an error of a YAML map that has a key twice.
	UniqueKeys bool
}

// NewFile decodes data, which is UTF-8 unless a byte order mark says otherwise.
func NewFile(path string, data []byte) (*File, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// Where lines end in CR alone, no reader of lines need know.
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return &File{Path: path, Text: string(text)}, nil
}

// Read reads and decodes the file at path.
func Read(path string) (*File, error) {
	data, err := ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return NewFile(path, data)
}

// ReadBytes reads the file at path as it is, up to [MaxFileSize].
func ReadBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(path, file)
}

// ReadAll reads r, which errors call path, up to [MaxFileSize].
func ReadAll(path string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxFileSize>>20)
	}
	return data, err
}

// Line returns the numbered line without its ending, or "" when there is none.
func (f *File) Line(number int) string {
	for line := range strings.Lines(f.Text) {
		number--
		if number == 0 {
			return strings.TrimRight(line, "\r\n")
		}
	}
	return ""
}

// Pos is a place in a file. Line and Column count from 1, columns in
// characters; zero means unknown. The zero Pos is nowhere.
type Pos struct {
	File         *File
	Line, Column int
}

// String gives path:line:column, as far as they are known.
func (p Pos) String() string {
	switch {
	case p.File == nil:
		return ""
	case p.Line == 0:
		return p.File.Path
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File.Path, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File.Path, p.Line, p.Column)
}
