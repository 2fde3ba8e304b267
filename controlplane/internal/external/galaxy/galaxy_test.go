package galaxy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRangesOrderVersionsAsNumbers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version := rapid.SliceOfN(rapid.IntRange(0, 12), 3, 3)
		spell := func(v []int) string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }
		low := version.Draw(t, "low")
		high := version.Draw(t, "high")
		hole := version.Draw(t, "hole")
		v := version.Draw(t, "v")
		r, err := parseRange(fmt.Sprintf(">=%s, <%s,!= %s", spell(low), spell(high), spell(hole)))
		want := slices.Compare(v, low) >= 0 && slices.Compare(v, high) < 0 && !slices.Equal(v, hole)
		if err != nil || r.admits(spell(v)) != want {
			t.Fatalf("%v on %v: want %t, %v", r, v, want, err)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add("roles: [a.b, {src: 'git+ssh://h/r.git,v1', name: x}]\ncollections: ['a.b:>=1', {name: ./c, type: dir}]")
	f.Add("- {src: https://h/.tar.gz}\n- ',,..'")
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "requirements.yml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		wanted, _ := Read(path)
		for _, role := range wanted.Roles {
			if filepath.Dir(filepath.Join("/roles", role.Name)) == "/" {
				t.Errorf("the role %q would replace the roles path, or leave it", role.Name)
			}
		}
	})
}
