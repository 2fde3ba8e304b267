// Package storedvalue is the form in which the control plane keeps values for
// itself, as in the journal. Unlike the wire form it keeps the marks of text, so
// decoding what a node or a plugin has sent would let that forge trust.
//
// The form is a byte for the version, and then one value: a tag, followed by
// what that tag calls for. Lengths, counts and integers are varints.
package storedvalue

const version = 1

// A tag starts each value. Stored data holds these numbers, so they never change.
type tag byte

const (
	tagNull   tag = 0
	tagFalse  tag = 1
	tagTrue   tag = 2
	tagInt    tag = 3
	tagBigInt tag = 4 // in decimal, as text
	tagFloat  tag = 5 // eight bytes, little-endian
	tagText   tag = 6 // a length, and that many bytes
	tagBytes  tag = 7
	tagList   tag = 8 // a count, and that many values
	tagMap    tag = 9 // a count, and that many keys, each followed by its value

	// Marked text is laid out as text is.
	tagTrusted tag = 10
	tagVaulted tag = 11
	tagDated   tag = 13

	tagUnknowable tag = 12 // a message and a hint, each laid out as text is, and a boolean
)
