package firewalls

import "testing"

func TestARuleIsPlacedBesideItsAnchor(t *testing.T) {
	const mixed = "Status: active\n\n[ 1] 22 ALLOW IN Anywhere\n[ 2] 80 ALLOW IN Anywhere\n" +
		"[ 3] 22 (v6) ALLOW IN Anywhere (v6)\n[ 4] 80 (v6) ALLOW IN Anywhere (v6)\n"
	for _, c := range []struct {
		status, anchor string
		offset         int
		want           string
	}{
		{mixed, "first-ipv4", 0, "1"},
		{mixed, "last-ipv4", -1, "1"},
		{mixed, "first-ipv6", 0, "3"},
		{mixed, "last-ipv6", 0, "4"},
		{mixed, "last-ipv6", 1, ""},
		{"Status: inactive\n", "first-ipv4", 0, ""},
	} {
		if got := relativePosition(c.status, c.anchor, c.offset); got != c.want {
			t.Errorf("%d from %s is %q, want %q", c.offset, c.anchor, got, c.want)
		}
	}
}
