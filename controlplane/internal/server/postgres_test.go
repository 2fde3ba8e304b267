package server

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

func TestAllOfThisOnPostgreSQL(t *testing.T) {
	t.Parallel()
	storetest.Repeat(t, ".")
}
