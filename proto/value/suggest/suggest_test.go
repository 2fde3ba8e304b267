package suggest

import "testing"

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
