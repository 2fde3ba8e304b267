package yaml

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// jsonReader exists because JSON is not quite YAML 1.1: tabs, 1e3 and surrogate pairs differ.
type jsonReader struct {
	decoder *json.Decoder
	pos     source.Pos
	offset  int
}

func parseJSON(f *source.File) (*Node, error) {
	r := &jsonReader{decoder: json.NewDecoder(strings.NewReader(f.Text)), pos: source.Pos{File: f, Line: 1, Column: 1}}
	r.decoder.UseNumber()
	return r.node(0)
}

// nextPos moves on to the start of the next token.
func (r *jsonReader) nextPos() source.Pos {
	text := r.pos.File.Text
	start := len(text) - len(strings.TrimLeft(text[r.decoder.InputOffset():], " \t\r\n,:"))
	for _, c := range text[r.offset:start] {
		r.pos.Column++
		if c == '\n' {
			r.pos.Line++
			r.pos.Column = 1
		}
	}
	r.offset = start
	return r.pos
}

func (r *jsonReader) node(depth int) (*Node, error) {
	node := &Node{Pos: r.nextPos()}
	if depth > value.MaxDepth {
		return nil, tooDeep(node.Pos)
	}
	token, err := r.decoder.Token()
	if err != nil {
		return nil, source.At(node.Pos, err)
	}
	switch token := token.(type) {
	case json.Delim:
		return node, r.items(node, token == '{', depth+1)
	case string:
		node.Text = token
	case nil:
		node.Text = "null"
		node.typed = value.Null{}
	default:
		node.Text = fmt.Sprint(token)
		node.typed, err = value.ParseJSON([]byte(node.Text))
	}
	return node, err
}

func (r *jsonReader) items(node *Node, isMap bool, depth int) error {
	var key *Node
	for r.decoder.More() {
		item, err := r.node(depth)
		switch {
		case err != nil:
			return err
		case !isMap:
			node.Items = append(node.Items, item)
		case key == nil:
			key = item
		default:
			node.Pairs = append(node.Pairs, Pair{key, item})
			key = nil
		}
	}
	node.Kind = Sequence
	if isMap {
		node.Kind, node.Pairs = Mapping, distinct(node.Pairs)
	}
	_, err := r.decoder.Token()
	return err
}
