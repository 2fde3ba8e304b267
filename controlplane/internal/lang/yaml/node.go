// Package yaml reads YAML as Ansible does, by the rules of YAML 1.1, and
// keeps the position of every node. It also writes YAML in PyYAML's layout.
package yaml

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Kind tells the shapes of [Node] apart.
type Kind uint8

// The kinds of node.
const (
	Scalar Kind = iota
	Sequence
	Mapping
)

// Node is one value in a document. An alias shares the node of its anchor, so
// nodes must not be changed.
type Node struct {
	Kind Kind
	Pos  source.Pos
	// Text is a scalar as written, after unquoting, whatever it resolves to.
	Text  string
	Items []*Node
	// Pairs has merge keys applied, and a repeated key replaced in place.
	Pairs []Pair

	// typed is what a scalar resolves to, or nil when that is text.
	typed         value.Value
	unsafe, vault bool
}

// Pair is one entry of a mapping. Its key is always a scalar.
type Pair struct{ Key, Value *Node }

// IsNull reports whether n is absent or null.
func (n *Node) IsNull() bool { return n == nil || n.typed == value.Null{} }

// IsText reports whether n is a scalar that resolves to text and is not encrypted.
func (n *Node) IsText() bool { return n != nil && n.Kind == Scalar && n.typed == nil && !n.vault }

// IsVault reports whether n is tagged !vault.
func (n *Node) IsVault() bool { return n != nil && n.vault }

// Unsafe reports whether n, or a node around it, is tagged !unsafe.
func (n *Node) Unsafe() bool { return n != nil && n.unsafe }

// Tagged reports whether n, or any value within it, is encrypted or unsafe.
func (n *Node) Tagged() bool {
	if n == nil {
		return false
	}
	holdsTagged := func(pair Pair) bool { return pair.Value.Tagged() }
	return n.vault || n.unsafe || slices.ContainsFunc(n.Items, (*Node).Tagged) || slices.ContainsFunc(n.Pairs, holdsTagged)
}

// WithText returns a text scalar with the place and the trust of n.
func (n *Node) WithText(text string) *Node { return &Node{Pos: n.Pos, Text: text, unsafe: n.unsafe} }

// Get returns the value under a key of a mapping, or nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	for _, pair := range n.Pairs {
		if pair.Key.Text == key {
			return pair.Value
		}
	}
	return nil
}

// Decoder turns nodes into values. The zero Decoder gives plain data.
type Decoder struct {
	// Text makes the value of trusted text that is not a key.
	Text func(text string, pos source.Pos) value.Value
	// Key does the same for a key.
	Key func(text string, pos source.Pos) value.Value
	// Vault makes the value of a !vault scalar.
	Vault func(ciphertext string, pos source.Pos) value.Value
}

// Value returns the value of n, which is null when n is nil.
func (d Decoder) Value(n *Node) value.Value {
	switch {
	case n == nil:
		return value.Null{}
	case n.Kind == Sequence:
		list := make(value.List, len(n.Items))
		for i, item := range n.Items {
			list[i] = d.Value(item)
		}
		return list
	case n.Kind == Mapping:
		m := value.NewMap(len(n.Pairs))
		for _, pair := range n.Pairs {
			m.Put(d.key(pair.Key), d.Value(pair.Value))
		}
		return m
	case n.typed != nil:
		return n.typed
	case n.vault && d.Vault != nil:
		return d.Vault(n.Text, n.Pos)
	case !n.vault && !n.unsafe && d.Text != nil:
		return d.Text(n.Text, n.Pos)
	}
	return value.Text(n.Text)
}

func (d Decoder) key(n *Node) value.Value {
	if d.Key != nil && n.IsText() && !n.unsafe {
		return d.Key(n.Text, n.Pos)
	}
	return n.key()
}

// key is the value of a scalar as a key. A date stays text, so that it can be found again.
func (n *Node) key() value.Value {
	if n.typed == nil || n.typed.Kind() == value.KindOpaque {
		return value.Text(n.Text)
	}
	return n.typed
}

// distinct keeps the first place and the last value of each key.
func distinct(pairs []Pair) []Pair {
	if len(pairs) < 2 {
		return pairs
	}
	places := value.NewMap(len(pairs))
	kept := pairs[:0]
	for _, pair := range pairs {
		key := pair.Key.key()
		if place, seen := places.Lookup(key); seen {
			kept[place.(value.Int)].Value = pair.Value
			continue
		}
		places.Put(key, value.Int(len(kept)))
		kept = append(kept, pair)
	}
	return kept
}
