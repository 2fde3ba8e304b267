package bridge

import (
	"encoding/base64"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// toWire tags what JSON would lose: bytes, dates, infinities, and keys that are not text.
func toWire(v value.Value) value.Value {
	tagged := func(tag, body string) value.Value { return value.NewMap(1).Set(tag, value.Text(body)) }
	switch v := v.(type) {
	case value.Null, value.Bool, value.Int, value.BigInt:
		return v
	case value.Float:
		return tagged("float", strconv.FormatFloat(float64(v), 'g', -1, 64))
	case value.Bytes:
		return tagged("bytes", base64.StdEncoding.EncodeToString(v))
	case yaml.Timestamp:
		if v.DateOnly {
			return tagged("date", v.ISO("T"))
		}
		return tagged("time", v.ISO("T"))
	case value.List:
		items := make(value.List, len(v))
		for i, item := range v {
			items[i] = toWire(item)
		}
		return items
	case *value.Map:
		pairs := make(value.List, v.Len())
		for i, e := range v.Entries() {
			pairs[i] = value.List{toWire(e.Key), toWire(e.Value)}
		}
		return value.NewMap(1).Set("map", pairs)
	}
	if text := value.String(v); !utf8.ValidString(text) {
		return tagged("text", base64.StdEncoding.EncodeToString([]byte(text)))
	}
	return value.Text(value.String(v))
}

// fromWire is the inverse of toWire. Its text is data, and is never evaluated.
func fromWire(wire value.Value) value.Value {
	switch wire := wire.(type) {
	case nil:
		return value.Null{}
	case value.List:
		items := make(value.List, len(wire))
		for i, item := range wire {
			items[i] = fromWire(item)
		}
		return items
	case *value.Map:
		for tag, body := range wire.All() {
			return untag(tag, body)
		}
	}
	return wire
}

func untag(tag string, body value.Value) value.Value {
	text, _ := body.(value.Text)
	switch tag {
	case "float":
		number, _ := strconv.ParseFloat(string(text), 64) // The helper wrote these, so they parse.
		return value.Float(number)
	case "bytes", "text":
		data, _ := base64.StdEncoding.DecodeString(string(text))
		if tag == "text" {
			return value.Text(data)
		}
		return value.Bytes(data)
	case "date", "time":
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
			if when, err := time.Parse(layout, string(text)); err == nil {
				return yaml.Timestamp{Time: when, DateOnly: tag == "date", Zoned: layout == time.RFC3339}
			}
		}
		return text
	}
	pairs, _ := body.(value.List)
	m := value.NewMap(len(pairs))
	for _, item := range pairs {
		if pair, _ := item.(value.List); len(pair) == 2 {
			m.Put(fromWire(pair[0]), fromWire(pair[1]))
		}
	}
	return m
}
