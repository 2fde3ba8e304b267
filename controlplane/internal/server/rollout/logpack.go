package rollout

import (
	"strings"

	"github.com/klauspost/compress/zstd"
)

// The text and the JSON of an entry hold the same output. So that it is stored once, long JSON is compressed
// with the text as its dictionary, which leaves little but references.

const (
	shortestPacked = 2 << 10
	// changedStatus is in the JSON of a result that changed something.
	changedStatus = `,"status":"changed",`
	// dictionaryID only has to be the same on both sides.
	dictionaryID = 1
)

// packJSON returns what the columns as_json and packed_json hold. The first keeps what searches look for.
func packJSON(text, encoded string) (plain string, packed []byte) {
	if len(encoded) < shortestPacked || len(text) < shortestPacked/2 {
		return encoded, nil
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderDictRaw(dictionaryID, []byte(text)),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return encoded, nil
	}
	if strings.Contains(encoded, changedStatus) {
		plain = changedStatus
	}
	return plain, encoder.EncodeAll([]byte(encoded), nil)
}

func unpackJSON(text, plain string, packed []byte) (string, error) {
	if len(packed) == 0 {
		return plain, nil
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderDictRaw(dictionaryID, []byte(text)),
		zstd.WithDecoderConcurrency(1))
	if err != nil {
		return "", err
	}
	defer decoder.Close()
	encoded, err := decoder.DecodeAll(packed, nil)
	return string(encoded), err
}
