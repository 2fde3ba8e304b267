package nodequery

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/musterfleet/muster/proto/value"
)

// Facts are a node's masked facts as they are stored: an encoded muster.value.v1.Map.
// They are searched in that form, since decoding those of a fleet takes seconds.
type Facts []byte

// The numbers of the fields in value.proto.
const (
	entryName  = 1
	entryValue = 3

	valueFlag       = 1
	valueInteger    = 2
	valueReal       = 3
	valueText       = 4
	valueList       = 6
	valueMap        = 7
	valueBigInteger = 8
)

const (
	factPrefix = "ansible_"
	// deepest bounds the stack that one node's facts can use.
	deepest = 100
)

// test judges one plain value, as text.
type test func(text []byte) bool

// anyValue looks at every plain value, at any depth.
func (f Facts) anyValue(wanted test) bool { return inMap(f, "", wanted, 0) }

// anyAt looks at the plain values at a path, and below it. A fact is found with and without its prefix.
func (f Facts) anyAt(path string, wanted test) bool {
	path = strings.TrimPrefix(path, factPrefix)
	for len(f) > 0 {
		var entry []byte
		_, entry, f = nextField(f)
		name, encoded := splitEntry(entry)
		rest, found := descend(path, bytes.TrimPrefix(name, []byte(factPrefix)))
		if found && inValue(encoded, rest, wanted, 0) {
			return true
		}
	}
	return false
}

// nextField cuts off a field that has a length. It gives the number 0, and no rest, for anything else.
func nextField(message []byte) (number protowire.Number, content, rest []byte) {
	// All these fields have a tag of one byte, and most a length of one.
	if len(message) < 2 || protowire.Type(message[0]&7) != protowire.BytesType {
		return 0, nil, nil
	}
	number = protowire.Number(message[0] >> 3)
	if end := 2 + int(message[1]); message[1] < 0x80 && end <= len(message) {
		return number, message[2:end], message[end:]
	}
	content, size := protowire.ConsumeBytes(message[1:])
	if size < 0 {
		return 0, nil, nil
	}
	return number, content, message[1+size:]
}

func splitEntry(entry []byte) (name, encoded []byte) {
	for len(entry) > 0 {
		number, content, rest := nextField(entry)
		switch number {
		case entryName:
			name = content
		case entryValue:
			encoded = content
		}
		entry = rest
	}
	return name, encoded
}

// descend takes a name off the start of a path. The name may have dots of its own, as sshd.service does.
func descend(path string, name []byte) (rest string, found bool) {
	size := len(name)
	if size == 0 || size > len(path) || size < len(path) && path[size] != '.' {
		return "", false
	}
	return strings.TrimPrefix(path[size:], "."), strings.EqualFold(path[:size], string(name))
}

func inMap(entries []byte, path string, wanted test, depth int) bool {
	for len(entries) > 0 {
		var entry []byte
		_, entry, entries = nextField(entries)
		name, encoded := splitEntry(entry)
		rest, found := "", true
		if path != "" {
			rest, found = descend(path, name)
		}
		if found && inValue(encoded, rest, wanted, depth) {
			return true
		}
	}
	return false
}

// inList looks at each item, unless the path picks one by its number.
func inList(items []byte, path string, wanted test, depth int) bool {
	for i := 0; len(items) > 0; i++ {
		var item []byte
		_, item, items = nextField(items)
		rest := path
		if path != "" {
			if after, picked := descend(path, []byte(strconv.Itoa(i))); picked {
				rest = after
			}
		}
		if inValue(item, rest, wanted, depth) {
			return true
		}
	}
	return false
}

func inValue(encoded []byte, path string, wanted test, depth int) bool {
	if len(encoded) == 0 || depth > deepest {
		return false
	}
	number, content, _ := nextField(encoded)
	switch number {
	case valueMap:
		return inMap(content, path, wanted, depth+1)
	case valueList:
		return inList(content, path, wanted, depth+1)
	case valueText, valueBigInteger:
		return path == "" && wanted(content)
	}
	if path != "" {
		return false
	}
	text := numberText(encoded)
	return text != nil && wanted(text)
}

var trueText, falseText = []byte("true"), []byte("false")

// numberText spells a number or a flag, and is nil for anything else.
func numberText(encoded []byte) []byte {
	switch encoded[0] >> 3 {
	case valueFlag:
		if flag, _ := protowire.ConsumeVarint(encoded[1:]); flag != 0 {
			return trueText
		}
		return falseText
	case valueInteger:
		integer, _ := protowire.ConsumeVarint(encoded[1:])
		return strconv.AppendInt(nil, protowire.DecodeZigZag(integer), 10)
	case valueReal:
		bits, _ := protowire.ConsumeFixed64(encoded[1:])
		return []byte(value.String(value.Float(math.Float64frombits(bits))))
	}
	return nil
}
