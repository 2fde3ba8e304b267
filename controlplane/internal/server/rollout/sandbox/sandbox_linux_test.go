package sandbox

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAnIDHasOneHolderAndGoesBackToTheSameRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	ids := idRange{first: idRanges[0].first, count: 2}
	lease := func(key string) *Lease {
		t.Helper()
		held, err := leaseFrom(path, ids, key)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(held.Close)
		return held
	}
	first := lease("a")
	second := lease("a")
	if first.ID == second.ID {
		t.Fatalf("two runs hold %d", first.ID)
	}
	if _, err := leaseFrom(path, ids, "b"); err == nil || !strings.Contains(err.Error(), "are taken") {
		t.Errorf("a third of two: %v", err)
	}
	first.Close()
	second.Close()
	if again := lease("a"); again.ID != first.ID {
		t.Errorf("the run had %d, and now has %d", first.ID, again.ID)
	}
}

func TestTheIDsOfAnAccountAreNeverLeased(t *testing.T) {
	if lease, err := leaseFrom(filepath.Join(t.TempDir(), "lock"), idRange{first: 0, count: 1}, "a"); err == nil {
		t.Errorf("it leased %d", lease.ID)
	}
}

func TestAContainerLeasesOnlyIDsThatItHas(t *testing.T) {
	for idMap, want := range map[string][2]bool{
		"         0          0 4294967295\n": {true, true},
		"0 1000 1\n1 100000 65536\n":         {false, true},
		"0 1000 1\n":                         {false, false},
	} {
		if got := [2]bool{idRanges[0].mappedBy(idMap), idRanges[1].mappedBy(idMap)}; got != want {
			t.Errorf("%q: got %v", idMap, got)
		}
	}
}

func TestAKeeperDoesNothingOutsideItsOwnNamespace(t *testing.T) {
	if err := Keep(); err == nil || !strings.Contains(err.Error(), "only muster server") {
		t.Errorf("got %v", err)
	}
}
