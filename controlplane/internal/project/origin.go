package project

import (
	"sync"
	"unsafe"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/value"
)

// textID is where a text lies in memory. It survives being handed from variable
// to variable, and no equal text from a node or a filter has it.
type textID struct {
	start  *byte
	length int
}

func idOf(text string) textID { return textID{unsafe.StringData(text), len(text)} }

// origins remembers where plain texts came from, which their type does not say.
type origins struct {
	mu    sync.RWMutex
	known map[textID]jinja.Origin
}

func (o *origins) note(text string, origin jinja.Origin) {
	if len(text) < 2 { // Go shares the memory of shorter ones.
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.known == nil {
		o.known = map[textID]jinja.Origin{}
	}
	o.known[idOf(text)] = origin
}

// Origin says where this very text came from, if that was a file of the project.
func (f *Files) Origin(text string) jinja.Origin {
	f.origins.mu.RLock()
	defer f.origins.mu.RUnlock()
	return f.origins.known[idOf(text)]
}

func (f *Files) trusted(text string, pos source.Pos) value.Value {
	v := jinja.Defer(text, pos)
	if v.Kind() == value.KindText {
		f.origins.note(text, jinja.Origin{Pos: pos, Trusted: true})
	}
	return v
}
