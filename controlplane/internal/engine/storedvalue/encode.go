package storedvalue

import (
	"encoding/binary"
	"math"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// Encode returns the stored form of plain data. A nil list or map is stored as
// an empty one, and an opaque value that has no tag as its [value.String]. Secrets are stored as they are.
func Encode(v value.Value) []byte {
	data := make([]byte, 0, 128)
	data = append(data, version)
	return appendValue(data, v)
}

func appendValue(data []byte, v value.Value) []byte {
	switch v := v.(type) {
	case nil, value.Null:
		return appendTag(data, tagNull)
	case value.Bool:
		if v {
			return appendTag(data, tagTrue)
		}
		return appendTag(data, tagFalse)
	case value.Int:
		data = appendTag(data, tagInt)
		return binary.AppendVarint(data, int64(v))
	case value.BigInt:
		data = appendTag(data, tagBigInt)
		return appendSized(data, v.Int.String())
	case value.Float:
		data = appendTag(data, tagFloat)
		return binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(v)))
	case value.Text:
		data = appendTag(data, tagText)
		return appendSized(data, v)
	case jinja.Trusted:
		data = appendTag(data, tagTrusted)
		return appendSized(data, v.Text)
	case jinja.Vaulted:
		data = appendTag(data, tagVaulted)
		return appendSized(data, v)
	case jinja.Dated:
		data = appendTag(data, tagDated)
		return appendSized(data, v)
	case jinja.Unknowable:
		data = appendTag(data, tagUnknowable)
		data = appendSized(data, v.Message)
		data = appendSized(data, v.Hint)
		return appendValue(data, value.Bool(v.Exists))
	case value.Bytes:
		data = appendTag(data, tagBytes)
		return appendSized(data, v)
	case value.List:
		data = appendTag(data, tagList)
		data = appendCount(data, len(v))
		for _, item := range v {
			data = appendValue(data, item)
		}
		return data
	case *value.Map:
		data = appendTag(data, tagMap)
		data = appendCount(data, v.Len())
		for _, entry := range v.Entries() {
			data = appendValue(data, entry.Key)
			data = appendValue(data, entry.Value)
		}
		return data
	}
	data = appendTag(data, tagText)
	return appendSized(data, value.String(v))
}

func appendTag(data []byte, t tag) []byte { return append(data, byte(t)) }

func appendCount(data []byte, count int) []byte { return binary.AppendUvarint(data, uint64(count)) }

func appendSized[T ~string | ~[]byte](data []byte, content T) []byte {
	data = appendCount(data, len(content))
	return append(data, content...)
}
