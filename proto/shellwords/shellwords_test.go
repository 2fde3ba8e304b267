package shellwords

import (
	"slices"
	"testing"
)

func FuzzJoinUndoesSplit(f *testing.F) {
	for _, seed := range []string{`a "b \" \c" '' d\ e #f`, `it\'s`, `"open`, `end\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words, _ := Split(line)
		if again, err := Split(Join(words)); err != nil || !slices.Equal(again, words) {
			t.Errorf("%q became %q (%v)", words, again, err)
		}
	})
}
