package storedvalue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// maxDepth keeps damaged data from exhausting the stack. It is deeper than the wire allows.
	maxDepth = 100_000
	// maxReserved bounds the room that a count alone can claim, since it may be damaged.
	maxReserved = 256
)

var errShort = errors.New("it ends too soon")

// Decode is the inverse of [Encode]. The result shares no memory with data, and holds no nil list or map.
func Decode(data []byte) (value.Value, error) {
	if len(data) == 0 {
		return nil, errors.New("a stored value is damaged: it is empty")
	}
	if data[0] != version {
		return nil, fmt.Errorf("a stored value has version %d, and this muster reads version %d", data[0], version)
	}
	d := decoder{rest: data[1:]}
	v, err := d.value(0)
	if err != nil {
		return nil, fmt.Errorf("a stored value is damaged at byte %d: %w", len(data)-len(d.rest), err)
	}
	if len(d.rest) > 0 {
		return nil, fmt.Errorf("a stored value is damaged: %d bytes follow its end", len(d.rest))
	}
	return v, nil
}

type decoder struct {
	rest []byte
}

func (d *decoder) value(depth int) (value.Value, error) {
	if depth > maxDepth {
		return nil, errors.New("it is nested too deeply")
	}
	first, err := d.take(1)
	if err != nil {
		return nil, err
	}
	switch tag(first[0]) {
	case tagNull:
		return value.Null{}, nil
	case tagFalse:
		return value.Bool(false), nil
	case tagTrue:
		return value.Bool(true), nil
	case tagInt:
		return d.integer()
	case tagBigInt:
		return d.bigInteger()
	case tagFloat:
		return d.float()
	case tagText:
		content, err := d.sized()
		return value.Text(content), err
	case tagTrusted:
		content, err := d.sized()
		return jinja.Trusted{Text: string(content)}, err
	case tagVaulted:
		content, err := d.sized()
		return jinja.Vaulted(content), err
	case tagDated:
		content, err := d.sized()
		return jinja.Dated(content), err
	case tagUnknowable:
		return d.unknowable()
	case tagBytes:
		content, err := d.sized()
		return append(value.Bytes{}, content...), err
	case tagList:
		return d.list(depth)
	case tagMap:
		return d.mapping(depth)
	}
	return nil, fmt.Errorf("no kind of value has the tag %d", first[0])
}

func (d *decoder) take(size int) ([]byte, error) {
	if size > len(d.rest) {
		return nil, errShort
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken, nil
}

// count reads how many things follow, each of which takes at least a byte.
func (d *decoder) count() (int, error) {
	count, size := binary.Uvarint(d.rest)
	if size <= 0 || count > uint64(len(d.rest)-size) {
		return 0, errShort
	}
	d.rest = d.rest[size:]
	return int(count), nil
}

func (d *decoder) sized() ([]byte, error) {
	size, err := d.count()
	if err != nil {
		return nil, err
	}
	return d.take(size)
}

func (d *decoder) integer() (value.Value, error) {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		return nil, errors.New("an integer is malformed")
	}
	d.rest = d.rest[size:]
	return value.Int(n), nil
}

func (d *decoder) bigInteger() (value.Value, error) {
	digits, err := d.sized()
	if err != nil {
		return nil, err
	}
	n, ok := new(big.Int).SetString(string(digits), 10)
	if !ok {
		return nil, errors.New("an integer is malformed")
	}
	return value.FromBig(n), nil
}

func (d *decoder) float() (value.Value, error) {
	bits, err := d.take(8)
	if err != nil {
		return nil, err
	}
	return value.Float(math.Float64frombits(binary.LittleEndian.Uint64(bits))), nil
}

func (d *decoder) unknowable() (value.Value, error) {
	message, err := d.sized()
	if err != nil {
		return nil, err
	}
	hint, err := d.sized()
	if err != nil {
		return nil, err
	}
	exists, err := d.take(1)
	if err != nil {
		return nil, err
	}
	return jinja.Unknowable{Message: string(message), Hint: string(hint), Exists: tag(exists[0]) == tagTrue}, nil
}

func (d *decoder) list(depth int) (value.Value, error) {
	count, err := d.count()
	if err != nil {
		return nil, err
	}
	list := make(value.List, 0, min(count, maxReserved))
	for range count {
		item, err := d.value(depth + 1)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

func (d *decoder) mapping(depth int) (value.Value, error) {
	count, err := d.count()
	if err != nil {
		return nil, err
	}
	m := value.NewMap(min(count, maxReserved))
	for range count {
		key, err := d.value(depth + 1)
		if err != nil {
			return nil, err
		}
		item, err := d.value(depth + 1)
		if err != nil {
			return nil, err
		}
		m.Put(key, item)
	}
	return m, nil
}
