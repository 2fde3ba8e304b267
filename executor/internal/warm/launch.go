package warm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/module"
)

var (
	// startUpVariable matches those that Python, its C libraries or the common module_utils read only once.
	startUpVariable = regexp.MustCompile(
		`^(?:_*PYTHON|__PYVENV|LC_|LD_|GLIBC_|MALLOC_|OPENSSL_|SETUPTOOLS_|COVERAGE_|` +
			`_?ANSIBLE_|(?:LANG|LANGUAGE|LOCPATH|GCONV_PATH|HOME|PATH|VIRTUAL_ENV|UNIXCONFDIR|UNIXUSRLIBDIR)=)`)
	pythonName = regexp.MustCompile(`^(?:platform-)?(?:python|pypy)[\d.]*$`)
)

// launch is how an interpreter must have been started to take a call.
type launch struct {
	program string
	argv    []string
	// common is the digest of the module_utils that it loads.
	common string
	// early is the part of the task's environment that it starts with. Each child sets the rest, which is later.
	early, later []string
}

func newLaunch(node *module.Node, call Call, common string) (launch, error) {
	if common == "" {
		return launch{}, errors.New("the payload does not say which module_utils it holds")
	}
	program, err := node.LookPath(call.Interpreter[0])
	if err != nil {
		return launch{}, err
	}
	wrapped, err := isWrapper(program)
	if err != nil {
		return launch{}, err
	}
	how := launch{program: program, argv: call.Interpreter, common: common}
	for _, pair := range module.TaskEnviron(node) {
		switch {
		case strings.Contains(pair, "\x00") || strings.HasPrefix(pair, "="):
			return launch{}, errors.New("a child cannot set such a variable")
		case wrapped || startUpVariable.MatchString(pair): // A wrapper may read or change any variable.
			how.early = append(how.early, pair)
		default:
			how.later = append(how.later, pair)
		}
	}
	return how, nil
}

func (l launch) key() string {
	return fmt.Sprintf("%q %q %q %q", l.program, l.argv, l.common, l.early)
}

func (l launch) environment() []string { return slices.Concat(os.Environ(), l.early) }

// isWrapper reports whether a program is a script, or something else than Python by its name.
func isWrapper(program string) (bool, error) {
	file, err := os.Open(program)
	if err != nil {
		return false, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 2))
	return string(head) == "#!" || !pythonName.MatchString(filepath.Base(program)), err
}
