package yaml

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// maxAliased bounds the values that aliases may add to a file.
	maxAliased = 2_000_000
	// maxReread bounds the bytes parsed again for comments without a space before them, as each costs another pass.
	maxReread = 16 << 20
)

// Parse reads a file that holds one YAML or JSON document. An empty file gives a null scalar.
func Parse(f *source.File) (*Node, error) {
	documents, err := ParseAll(f)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return &Node{Pos: source.Pos{File: f, Line: 1, Column: 1}, typed: value.Null{}}, nil
	case len(documents) > 1:
		return nil, source.Errorf(documents[1].Pos,
			"a second YAML document starts here, but the file may hold only one").
			WithHint(`remove the "---" before it`)
	}
	return documents[0], nil
}

// ParseAll reads every document of a file.
func ParseAll(f *source.File) ([]*Node, error) {
	if text := strings.TrimSpace(f.Text); text != "" && (text[0] == '{' || text[0] == '[') && json.Valid([]byte(text)) {
		root, err := parseJSON(f)
		return []*Node{root}, err
	}
	trees, err := load(f)
	if err != nil {
		return nil, err
	}
	b := &builder{file: f, anchors: map[anchor]*built{}}
	documents := make([]*Node, len(trees))
	for i, tree := range trees {
		documents[i], err = b.node(tree, 0, false)
		if err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func load(f *source.File) ([]*yaml.Node, error) {
	text := f.Text
	for attempt := 0; ; attempt++ {
		trees, err := loadText(text)
		if err == nil {
			return trees, nil
		}
		// Ansible takes a comment right after a closing quote or bracket; the library wants a space.
		bad, ok := errors.AsType[*yaml.LoadError](err)
		if !ok || attempt > 20 && attempt*len(text) > maxReread ||
			!strings.Contains(bad.Message, "comment without preceding whitespace") {
			return nil, syntaxError(f, err)
		}
		lines := slices.Collect(strings.Lines(text))
		if bad.Mark.Line > len(lines) {
			return nil, syntaxError(f, err)
		}
		line := []rune(lines[bad.Mark.Line-1])
		lines[bad.Mark.Line-1] = string(slices.Insert(line, min(bad.Mark.Column-1, len(line)), ' '))
		text = strings.Join(lines, "")
	}
}

func loadText(text string) ([]*yaml.Node, error) {
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithUniqueKeys(false))
	if err != nil {
		return nil, err
	}
	var trees []*yaml.Node
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			return trees, nil
		} else if err != nil {
			return nil, err
		}
		trees = append(trees, document.Content...)
	}
}

// builder makes our nodes of the library's.
type builder struct {
	file    *source.File
	anchors map[anchor]*built
	// values counts what was built so far, with aliases expanded.
	values, aliased int
	deepest         int
}

type anchor struct {
	node   *yaml.Node
	unsafe bool
}

// built is an anchored node. Its node is nil while it is being built.
type built struct {
	node           *Node
	values, height int
}

func (b *builder) pos(n *yaml.Node) source.Pos {
	return source.Pos{File: b.file, Line: n.Line, Column: n.Column}
}

func tooDeep(pos source.Pos) error {
	return source.Errorf(pos, "lists and maps nest deeper than the limit of %d", value.MaxDepth)
}

func (b *builder) node(n *yaml.Node, depth int, unsafe bool) (*Node, error) {
	target := n
	if n.Kind == yaml.AliasNode {
		target = n.Alias
	} else if n.Anchor == "" {
		return b.fresh(n, depth, unsafe)
	}
	known := b.anchors[anchor{target, unsafe}]
	if known == nil {
		return b.anchored(target, depth, unsafe)
	}
	b.values += known.values
	b.aliased += known.values
	b.deepest = max(b.deepest, depth+known.height)
	switch {
	case known.node == nil:
		return nil, source.Errorf(b.pos(n), "the alias *%s is inside its own anchor", n.Value)
	case b.aliased > maxAliased:
		return nil, source.Errorf(b.pos(n), "aliases expand to more than the limit of %d values", maxAliased)
	case b.deepest > value.MaxDepth:
		return nil, tooDeep(b.pos(n))
	}
	return known.node, nil
}

func (b *builder) anchored(n *yaml.Node, depth int, unsafe bool) (*Node, error) {
	entry := &built{}
	values := b.values
	deepest := b.deepest
	b.anchors[anchor{n, unsafe}] = entry
	b.deepest = depth
	node, err := b.fresh(n, depth, unsafe)
	*entry = built{node, b.values - values, b.deepest - depth}
	b.deepest = max(b.deepest, deepest)
	return node, err
}

func (b *builder) fresh(n *yaml.Node, depth int, unsafe bool) (*Node, error) {
	tag := ""
	if n.Style&yaml.TaggedStyle != 0 {
		tag = n.ShortTag()
	}
	node := &Node{Pos: b.pos(n), unsafe: unsafe || tag == "!unsafe"}
	if tag == "!unsafe" {
		tag = ""
	}
	b.values++
	b.deepest = max(b.deepest, depth)
	switch {
	case depth > value.MaxDepth:
		return nil, tooDeep(node.Pos)
	case n.Kind == yaml.ScalarNode:
		node.Text = n.Value
		return node, node.resolve(tag, n.Style&^yaml.TaggedStyle == 0)
	case n.Kind == yaml.MappingNode && (tag == "" || tag == "!!map" || tag == "!!set"):
		return node, b.mapping(node, n, depth+1, tag == "!!set")
	case n.Kind == yaml.SequenceNode && (tag == "" || tag == "!!seq" || tag == "!!omap" || tag == "!!pairs"):
		node.Kind = Sequence
		node.Items = make([]*Node, len(n.Content))
		for i, item := range n.Content {
			var err error
			node.Items[i], err = b.node(item, depth+1, node.unsafe)
			if err != nil {
				return nil, err
			}
		}
		return node, nil
	}
	return nil, unknownTag(node.Pos, tag)
}

func (b *builder) mapping(node *Node, n *yaml.Node, depth int, keysOnly bool) error {
	var merged []Pair
	pairs := make([]Pair, 0, len(n.Content)/2)
	for entry := range slices.Chunk(n.Content, 2) {
		key, err := b.node(entry[0], depth, node.unsafe)
		if err != nil {
			return err
		}
		if key.Kind != Scalar {
			return source.Errorf(node.Pos, "a list or a map cannot be a key").
				WithHint(hintFor(b.file.Line(key.Pos.Line)))
		}
		item, err := b.node(entry[1], depth, node.unsafe)
		if err != nil {
			return err
		}
		if key.Text != "<<" || entry[0].Style != 0 && entry[0].Tag != "!!merge" {
			pairs = append(pairs, Pair{key, item})
		} else {
			merged, err = merge(merged, item)
			if err != nil {
				return err
			}
		}
	}
	if b.file.UniqueKeys {
		if err := checkUnique(pairs); err != nil {
			return err
		}
	}
	if merged != nil {
		pairs = append(merged, pairs...)
	}
	node.Kind = Mapping
	node.Pairs = distinct(pairs)
	if keysOnly {
		for _, pair := range node.Pairs {
			node.Items = append(node.Items, pair.Key)
		}
		node.Kind, node.Pairs = Sequence, nil
	}
	return nil
}

func checkUnique(pairs []Pair) error {
	seen := value.NewMap(len(pairs))
	for _, pair := range pairs {
		if _, repeated := seen.Lookup(pair.Key.key()); repeated {
			return source.Errorf(pair.Key.Pos, "the map has this key twice, and duplicate_dict_key is error").
				WithHint("remove one of them")
		}
		seen.Put(pair.Key.key(), value.Null{})
	}
	return nil
}

// merge appends the pairs that a merge key brings. The first map of a list wins, so it goes last.
func merge(pairs []Pair, from *Node) ([]Pair, error) {
	maps := []*Node{from}
	if from.Kind == Sequence {
		maps = from.Items
	}
	for _, m := range slices.Backward(maps) {
		if m.Kind != Mapping {
			return nil, source.Errorf(m.Pos, `the merge key "<<" takes a map or a list of maps`)
		}
		pairs = append(pairs, m.Pairs...)
	}
	return pairs, nil
}
