// Package discovery finds a node's Python as Ansible would, without starting one.
package discovery

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// LastResort runs a module if no candidate exists.
const LastResort = "/usr/bin/python3"

// usualCandidates are those of ansible-core 2.20, and then what its older releases would also have found.
var usualCandidates = []string{
	"python3.14", "python3.13", "python3.12", "python3.11", "python3.10", "python3.9", "/usr/bin/python3", "python3",
	"/usr/libexec/platform-python", "python2.7", "/usr/bin/python", "python",
}

// Search is what the control plane says about finding a Python. The zero value is the usual way.
type Search struct {
	Candidates []string `arg:"candidates" doc:"The names or paths to try, in order."`
	Known      string   `arg:"known" doc:"The one that was found before. It is kept while a candidate leads to it."`
	Unreported bool     `arg:"unreported" doc:"Set if the task's facts are not this node's."`
	Path       string   `arg:"path" doc:"The PATH of the login, if the call has become another user."`
}

// OfContent reads the search that comes as a call's content, if there is one.
func OfContent(content *module.Content) (search Search, found bool, err error) {
	if content == nil {
		return Search{}, false, nil
	}
	data, _ := content.Inline() // What is too large for that fails to parse.
	parsed, err := value.ParseJSON(data)
	if err != nil {
		return Search{}, false, err
	}
	fields, _ := parsed.(*value.Map)
	search, err = value.Decode[Search]("discovery", fields, nil)
	return search, err == nil, err
}

// Find returns the path of the Python, or "". As in Ansible, the task's environment has no say.
// Known is a fact, which another node may have reported, so it can only choose among the candidates.
func (s Search) Find() string {
	candidates := s.Candidates
	if len(candidates) == 0 {
		candidates = usualCandidates
	}
	dirs := filepath.SplitList(cmp.Or(s.Path, os.Getenv("PATH"), "/usr/bin:/bin"))
	var paths []string
	for _, candidate := range candidates {
		paths = append(paths, placesOf(candidate, dirs)...)
	}
	if len(s.Candidates) == 0 {
		paths = shimsLast(paths)
	}
	if slices.Contains(paths, s.Known) && isProgram(s.Known) {
		return s.Known
	}
	if at := slices.IndexFunc(paths, isProgram); at >= 0 {
		return paths[at]
	}
	return ""
}

// Facts returns what to report about the Python that was found, or nil.
func (s Search) Facts(found string) *value.Map {
	if found == "" || s.Unreported {
		return nil
	}
	return value.NewMap(1).Set("discovered_interpreter_python", value.Text(found))
}

func placesOf(candidate string, dirs []string) (paths []string) {
	if strings.Contains(candidate, "/") {
		return []string{candidate}
	}
	for _, dir := range dirs {
		paths = append(paths, filepath.Join(dir, candidate))
	}
	return paths
}

// shimsLast sets back a version manager's stand-ins. It has one for each version, and only the chosen ones work.
func shimsLast(paths []string) []string {
	var programs, shims []string
	for _, path := range paths {
		if filepath.Base(filepath.Dir(path)) == "shims" {
			shims = append(shims, path)
		} else {
			programs = append(programs, path)
		}
	}
	return append(programs, shims...)
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return filepath.IsAbs(path) && err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}
