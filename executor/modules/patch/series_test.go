package patch

import (
	"io"
	"slices"
	"strings"
	"testing"
)

func seriesOf(t *testing.T, text string) series {
	t.Helper()
	s, err := readSeries(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAPatchIsDividedAtItsFiles(t *testing.T) {
	const hunk = "@@ -1 +1 @@\n-a\n+b\n"
	for text, want := range map[string][]string{
		"--- a/f\t2020\r\n+++ b/f\t2021\r\n" + hunk + "--- /dev/null\n+++ b/d/g\n" + hunk: {"f", "d/g"},
		"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n--- a/removed\n+++ b/added\n same\n":          {"f"},
		"--- \"a/\\303\\251\"\n+++ \"b/\\303\\251\"\n" + hunk:                             {"é"},
		"diff --git a/f b/g\nrename from f\nrename to g\ndiff --git a/g b/g\n":            {"f,g", "g"},
	} {
		var got []string
		for _, p := range seriesOf(t, text).parts {
			got = append(got, strings.Join(p.files(1), ","))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q has the files %q, want %q", text, got, want)
		}
	}
}

func FuzzBackwardsKeepsEveryByte(f *testing.F) {
	f.Add("diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n*** f\n--- f\n***************\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := io.ReadAll(seriesOf(t, text).backwards())
		want := []byte(text)
		slices.Sort(got)
		slices.Sort(want)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("bytes were lost or added: %v", err)
		}
	})
}
