package suggest

import (
	"math/rand/v2"
	"testing"
)

func TestClosest(t *testing.T) {
	for word, want := range map[string]string{"dets": "dest", "MODE": "mode", "ownr": "owner", "sre": "src", "dest": "", "banana": "", "": ""} {
		if got, found := Closest(word, []string{"dest", "mode", "owner", "src"}); got != want || found != (want != "") {
			t.Errorf("Closest(%q) = %q, want %q", word, got, want)
		}
	}
}

func TestHintTakesTheFirstOfEquals(t *testing.T) {
	if got := Hint("cat", []string{"hat", "bat"}); got != `did you mean "bat"?` {
		t.Errorf("got %s", got)
	}
}

func TestGivingUpEarlyChangesNoDistanceWithinTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string {
		letters := make([]byte, random.IntN(9))
		for i := range letters {
			letters[i] = "abc"[random.IntN(3)]
		}
		return string(letters)
	}
	for range 20_000 {
		a, b, limit := word(), word(), random.IntN(5)
		whole := distance(a, b, len(a)+len(b))
		if got := distance(a, b, limit); got != min(whole, limit+1) {
			t.Fatalf("distance(%q, %q, %d) = %d, but they are %d apart", a, b, limit, got, whole)
		}
	}
}
