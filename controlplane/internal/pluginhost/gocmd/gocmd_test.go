package gocmd

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestProgressIsKeptApartFromComplaints(t *testing.T) {
	const complaint = "# acme-tools\n./main.go:3:15: undefined: oops\n\thave (int)"
	said := "go: downloading example.com/a v1.0.0\nfmt\nacme-tools\n" + complaint
	var details []string
	got := follow(strings.NewReader(said), func(format string, args ...any) {
		details = append(details, fmt.Sprintf(format, args...))
	})
	want := []string{"downloading example.com/a v1.0.0", "package 1, fmt", "package 2, acme-tools"}
	if got != complaint || !slices.Equal(details, want) {
		t.Errorf("got %q and %q", got, details)
	}
}
