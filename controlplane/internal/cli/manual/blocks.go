package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
)

// lineWidth is where the lists of names are broken.
const lineWidth = 118

// Fill renews what stands between <!-- generated: NAME --> and <!-- end --> in a page of the manual.
func Fill(text string, pages []Page, flags []string) (filled string, err error) {
	play, block, task := playbook.Keywords()
	lists := map[string][]string{"flags": flags, "keywords": slices.Concat(play, block, task)}
	for _, page := range pages {
		lists[page.Kind+"s"] = append(lists[page.Kind+"s"], page.Name)
	}
	for _, setting := range config.Defaults().Table() {
		lists["settings"] = append(lists["settings"], setting.Key)
	}
	marked := regexp.MustCompile(`(?s)<!-- generated: (\w+) -->.*?<!-- end -->`)
	filled = marked.ReplaceAllStringFunc(text, func(old string) string {
		name := marked.FindStringSubmatch(old)[1]
		if lists[name] == nil {
			err = fmt.Errorf("there is no list of %s", name)
		}
		return "<!-- generated: " + name + " -->\n" + wrapped(
			slices.Compact(slices.Sorted(slices.Values(lists[name])))) + "\n<!-- end -->"
	})
	return filled, err
}

func wrapped(names []string) string {
	lines := []string{""}
	for _, name := range names {
		if last := &lines[len(lines)-1]; len(*last)+len(name)+3 <= lineWidth {
			*last = strings.TrimSpace(*last + " `" + name + "`")
		} else {
			lines = append(lines, "`"+name+"`")
		}
	}
	return strings.Join(lines, "\n")
}
