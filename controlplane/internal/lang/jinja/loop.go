package jinja

import (
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/value"
)

// loop is the variable of that name.
type loop struct {
	opaque
	stmt         *syntax.Stmt
	around       state
	items        value.List
	index, level int
	lastSeen     value.Value
}

func (s *state) runLoop(stmt *syntax.Stmt, over value.Value, level int) jump {
	s.at = stmt.X.At
	l := &loop{stmt: stmt, around: *s, items: s.unforced(over), level: level}
	outer, inner := s.locals, &frame{outer: s.locals}
	s.locals = inner
	if stmt.Condition != nil {
		var kept value.List
		for _, item := range l.items {
			s.checkCancelled()
			s.assign(stmt.Target, s.force(item))
			if s.truth(s.eval(stmt.Condition)) {
				kept = append(kept, item)
			}
		}
		l.items = kept
	}
	for ; l.index < len(l.items); l.index++ {
		s.checkCancelled()
		inner.names = append(inner.names[:0], binding{"loop", l})
		s.assign(stmt.Target, s.force(l.items[l.index]))
		if s.run(stmt.Body) == breakLoop {
			break
		}
	}
	how := carryOn
	if len(l.items) == 0 {
		inner.names = nil
		how = s.run(stmt.Else)
	}
	s.locals = outer
	return how
}

func (*loop) typeName() string { return "LoopContext" }

func (l *loop) attribute(s *state, name string) (value.Value, bool) {
	switch name {
	case "index":
		return value.Int(l.index + 1), true
	case "index0":
		return value.Int(l.index), true
	case "revindex":
		return value.Int(len(l.items) - l.index), true
	case "revindex0":
		return value.Int(len(l.items) - l.index - 1), true
	case "first":
		return value.Bool(l.index == 0), true
	case "last":
		return value.Bool(l.index == len(l.items)-1), true
	case "length":
		return value.Int(len(l.items)), true
	case "depth":
		return value.Int(l.level + 1), true
	case "depth0":
		return value.Int(l.level), true
	case "previtem":
		return l.neighbour(s, l.index-1, "there is no previous item"), true
	case "nextitem":
		return l.neighbour(s, l.index+1, "there is no next item"), true
	case "cycle":
		return function(l.cycle), true
	case "changed":
		return function(l.changed), true
	}
	return nil, false
}

func (l *loop) neighbour(s *state, index int, otherwise string) value.Value {
	if index < 0 || index >= len(l.items) {
		return s.undefined(otherwise)
	}
	return l.items[index]
}

func (l *loop) cycle(s *state, args []value.Value) value.Value {
	if len(args) == 0 {
		return s.fail("no items for cycling given")
	}
	return args[l.index%len(args)]
}

func (l *loop) changed(s *state, args []value.Value) value.Value {
	previous := l.lastSeen
	l.lastSeen = s.data(tuple(args))
	return value.Bool(previous == nil || !sameData(previous, l.lastSeen))
}

func (l *loop) call(s *state, args []value.Value, named *value.Map) value.Value {
	if !l.stmt.Recursive || len(args) != 1 || named != nil {
		return s.fail("loop() takes one list, in a loop that is marked 'recursive'")
	}
	inner := l.around
	inner.depth = s.deeper()
	inner.out = &output{}
	inner.runLoop(l.stmt, args[0], l.level+1)
	return inner.out.result()
}
