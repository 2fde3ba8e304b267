package nodequery

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Brief is what a search reads first of a node's facts: a [sieve] of the large ones, and then the others whole.
type Brief []byte

// briefSize bounds the whole facts in a brief, so that with a usual sieve it fits in one page of SQLite.
const briefSize = 3000

func (b Brief) split() (sieve, Facts) {
	large, size := protowire.ConsumeBytes(b)
	if size < 0 {
		return nil, nil
	}
	return large, Facts(b[size:])
}

// addresses are often asked for, and are larger than many facts that are not.
var addresses = []string{"default_ipv4", "default_ipv6", "all_ipv4_addresses"}

// Brief keeps the addresses and then the smallest facts, as many as fit in a few kilobytes. They settle most
// queries, while disks, interfaces and packages make up most of the bytes.
func (f Facts) Brief() Brief {
	// All the entries that one path could lead to go in together, or stay out.
	byStem := map[string][]byte{}
	for len(f) > 0 {
		_, entry, rest := nextField(f)
		name, _ := splitEntry(entry)
		key := string(appendLower(nil, stem(name)))
		byStem[key] = append(byStem[key], f[:len(f)-len(rest)]...)
		f = rest
	}
	var first [][]byte
	for _, name := range addresses {
		first = append(first, byStem[name])
		delete(byStem, name)
	}
	smallestFirst := slices.SortedFunc(maps.Values(byStem), func(a, b []byte) int {
		return cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b))
	})
	var small, large Facts
	for _, entries := range slices.Concat(first, smallestFirst) {
		if len(small)+len(entries) <= briefSize {
			small = append(small, entries...)
		} else {
			large = append(large, entries...)
		}
	}
	return append(protowire.AppendBytes(nil, newSieve(large)), small...)
}

// stem is a fact's name, or a path, without its prefix and up to the first dot.
func stem(name []byte) []byte {
	first, _, _ := bytes.Cut(bytes.TrimPrefix(name, []byte(factPrefix)), []byte("."))
	return first
}

// path is where among the facts a term with a key looks.
func (t term) path() string {
	return strings.TrimPrefix(strings.TrimPrefix(t.key, "fact."), "ansible_facts.")
}
