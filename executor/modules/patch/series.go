package patch

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// part is what a patch does to one file.
type part struct {
	offset int64
	// names are those that its headers give, before any is stripped.
	names     []string
	hasHeader bool
}

// series is a patch, divided into its parts.
type series struct {
	text  *io.SectionReader
	parts []part
}

// line is one line of a patch, and where it begins.
type line struct {
	text   string
	offset int64
}

func readSeries(text *io.SectionReader) (series, error) {
	s := series{text: text, parts: []part{{}}}
	reader := bufio.NewReader(io.NewSectionReader(text, 0, text.Size()))
	var first, second line
	var offset int64
	for {
		read, err := reader.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return s, nil
		}
		if err != nil {
			return s, err
		}
		third := line{text: strings.TrimRight(read, "\r\n"), offset: offset}
		offset += int64(len(read))
		if isHeader(first.text, second.text, third.text) {
			s.addHeader(first, second)
		}
		s.addGitLine(third)
		first, second = second, third
	}
}

// isHeader recognises the two names of a unified or a context diff by the hunk that follows them.
func isHeader(first, second, third string) bool {
	begin := func(a, b, c string) bool {
		return strings.HasPrefix(first, a) && strings.HasPrefix(second, b) && strings.HasPrefix(third, c)
	}
	return begin("--- ", "+++ ", "@@ -") || begin("*** ", "--- ", "********")
}

func (s *series) last() *part { return &s.parts[len(s.parts)-1] }

func (s *series) addHeader(first, second line) {
	if s.last().hasHeader {
		s.parts = append(s.parts, part{offset: first.offset})
	}
	last := s.last()
	last.hasHeader = true
	last.names = slices.Concat(last.names, namesIn(first.text[len("--- "):]), namesIn(second.text[len("+++ "):]))
}

// addGitLine finds the parts that git begins. One that only renames a file or sets its mode has no other header.
func (s *series) addGitLine(l line) {
	if names, begins := strings.CutPrefix(l.text, "diff --git "); begins {
		if s.last().names != nil {
			s.parts = append(s.parts, part{offset: l.offset})
		}
		s.last().names = strings.Fields(names)
	}
	for _, prefix := range []string{"rename from ", "rename to ", "copy from ", "copy to "} {
		if name, found := strings.CutPrefix(l.text, prefix); found && s.last().names != nil {
			for _, name := range namesIn(name) {
				s.last().names = append(s.last().names, "a/"+name)
			}
		}
	}
}

// namesIn returns each way to read the name in a header, where a time may follow it after a tab or a space.
func namesIn(header string) []string {
	whole, _, _ := strings.Cut(strings.TrimSpace(header), "\t")
	if name, err := strconv.Unquote(whole); err == nil {
		return []string{name}
	}
	word, _, _ := strings.Cut(whole, " ")
	return slices.DeleteFunc([]string{whole, word}, func(name string) bool { return name == "/dev/null" })
}

// files lists the names in the part, without their first strip components.
func (p part) files(strip int) (files []string) {
	for _, name := range p.names {
		for range strip {
			_, name, _ = strings.Cut(name, "/")
			name = strings.TrimLeft(name, "/")
		}
		if name != "" {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// repeatsAFile reports whether two parts change one file, as in a series of commits.
func (s series) repeatsAFile(strip int) bool {
	seen := map[string]bool{}
	for _, p := range s.parts {
		for _, file := range p.files(strip) {
			if seen[file] {
				return true
			}
			seen[file] = true
		}
	}
	return false
}

// backwards returns the patch with its last part first, which is the order in which they can be undone.
func (s series) backwards() io.Reader {
	var readers []io.Reader
	end := s.text.Size()
	for _, p := range slices.Backward(s.parts) {
		readers = append(readers, io.NewSectionReader(s.text, p.offset, end-p.offset))
		end = p.offset
	}
	return io.MultiReader(readers...)
}
