package playbook

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// TagFilter is --tags and --skip-tags. The zero filter leaves out only `never`.
type TagFilter struct{ Only, Skip []string }

func (f TagFilter) selects(tags []string) bool {
	has := func(tag string) bool { return slices.Contains(tags, tag) }
	named := func(wanted []string) bool {
		return slices.ContainsFunc(wanted, has) || len(tags) == 0 && slices.Contains(wanted, "untagged")
	}
	broadly := len(f.Only) == 0 || slices.Contains(f.Only, "all") || len(tags) > 0 && slices.Contains(f.Only, "tagged")
	if !has("always") && !named(f.Only) && (!broadly || has("never")) {
		return false
	}
	if slices.Contains(f.Skip, "all") {
		return has("always") && !slices.Contains(f.Skip, "always")
	}
	return !named(f.Skip) && (len(tags) == 0 || !slices.Contains(f.Skip, "tagged"))
}

func (u *unit) tags(n *yaml.Node, at place) []string {
	if n.IsNull() {
		return nil
	}
	rendered, err := u.static(u.decode(n), at)
	// A tag that only a host or a loop item decides matters only when tags select tasks.
	if err != nil && (len(u.Tags.Only)+len(u.Tags.Skip) > 0 || !errors.Is(err, jinja.ErrUndefined)) {
		u.fail(n.Pos, err)
	}
	var tags []string
	value.EachScalar(rendered, func(text string) {
		for tag := range strings.SplitSeq(text, ",") {
			tags = append(tags, strings.TrimSpace(tag))
		}
	})
	return tags
}
