package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan     = regexp.MustCompile("`[^`]+`")
	linkTarget   = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingText  = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

	// A path stands in a code span or a command, and starts at the root of the repository.
	repositoryPath = regexp.MustCompile("(?:`| \\./)((?:\\.ci|bench|controlplane|docs|examples|executor|plugins|proto)" +
		`/[\w./-]*)`)
	// The manual points at code as in "`Type.Method` and `function`, in `dir/file.go`".
	namesInFile = regexp.MustCompile("`([\\w.]+)`(?:\\s+and\\s+`([\\w.]+)`)?,?\\s+in\\s+`([\\w./-]+\\.go)`")
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	prose := fencedBlock.ReplaceAllString(page, "")
	for _, heading := range headingText.FindAllStringSubmatch(prose, -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestTheManualsLinksResolve(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(repository + "/docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	pages = append(pages, repository+"/README.md", repository+"/CONTRIBUTING.md", repository+"/CHANGELOG.md")
	for _, page := range pages {
		prose := fencedBlock.ReplaceAllString(readPage(t, page), "")
		prose = codeSpan.ReplaceAllString(prose, "")
		for _, link := range linkTarget.FindAllStringSubmatch(prose, -1) {
			if !strings.Contains(link[1], "://") {
				checkLink(t, page, link[1])
			}
		}
	}
}

func checkLink(t *testing.T, page, link string) {
	t.Helper()
	file, anchor, _ := strings.Cut(link, "#")
	target := page
	if file != "" {
		target = filepath.Join(filepath.Dir(page), file)
	}
	if _, err := os.Stat(target); err != nil {
		t.Errorf("%s links to %s: %v", filepath.Base(page), link, err)
		return
	}
	if anchor != "" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
		t.Errorf("%s links to %s, and there is no such heading", filepath.Base(page), link)
	}
}

func TestTheManualNamesCodeThatExists(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"docs/architecture.md", "CONTRIBUTING.md"} {
		text := readPage(t, filepath.Join(repository, page))
		paths := repositoryPath.FindAllStringSubmatch(text, -1)
		mentions := namesInFile.FindAllStringSubmatch(text, -1)
		if len(paths) == 0 || len(mentions) == 0 {
			t.Errorf("%s has %d paths and %d names, which checks too little", page, len(paths), len(mentions))
		}
		for _, path := range paths {
			if _, err := os.Stat(filepath.Join(repository, path[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
		for _, mention := range mentions {
			file := mention[3]
			code := readPage(t, filepath.Join(repository, file))
			for _, name := range mention[1:3] {
				if name != "" && !declares(code, name) {
					t.Errorf("%s names %s, which %s does not declare", page, name, file)
				}
			}
		}
	}
}

// declares looks for a function, a variable, or a method that is named as Type.Method.
func declares(code, name string) bool {
	pattern := `(?m)^(func|var) ` + name + `\b`
	if receiver, method, isMethod := strings.Cut(name, "."); isMethod {
		pattern = `(?m)^func \(\w+ \*?` + receiver + `\) ` + method + `\(`
	}
	return regexp.MustCompile(pattern).MatchString(code)
}
