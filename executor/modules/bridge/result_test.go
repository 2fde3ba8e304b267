package bridge

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func FuzzResultIsFoundAmongNoise(f *testing.F) {
	f.Add("motd\r\n", "trail")
	f.Add("{ broken", "}")
	f.Fuzz(func(t *testing.T, before, after string) {
		result, _ := parseResult([]byte(before + "\n{\"a\":\r\n 1}\r\n" + after))
		if !strings.ContainsAny(before+after, "{}") && value.Repr(result) != "{'a': 1}" {
			t.Errorf("found %s", value.Repr(result))
		}
	})
}
