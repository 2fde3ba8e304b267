package worker

import (
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/engine"
)

func encodeRanOnce(all engine.RanOnce) (encoded map[string][]byte, err error) {
	encoded = map[string][]byte{}
	for name, o := range all {
		encoded[name], err = encodeOutcome(o)
		if err != nil {
			return nil, fmt.Errorf("the result of a task that runs once cannot be kept for a retry: %w", err)
		}
	}
	return encoded, nil
}

func decodeRanOnce(encoded map[string][]byte) (all engine.RanOnce, err error) {
	all = engine.RanOnce{}
	for name, stored := range encoded {
		all[name], err = decodeOutcome(stored)
		if err != nil {
			return nil, fmt.Errorf("the result of a task that ran once before this retry is damaged: %w", err)
		}
	}
	return all, nil
}
