package edits

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// sets are the lists whose items mean something each by itself.
var sets = []protoreflect.Name{"groups", "credentials", "launchers", "tags", "skip_tags"}

// Merge returns a copy of onto with the changes that lead from one message to another. All else stays as onto has it.
// Where both have changed a field, to wins. Orphans names the rows that to has changed, and that onto no longer has.
// Their changes are left out, since nothing tells whether such a row was removed or has become another.
func Merge[M proto.Message](from, to, onto M) (merged M, orphans []string) {
	merged = proto.CloneOf(onto)
	orphans = merge(from.ProtoReflect(), proto.Clone(to).ProtoReflect(), merged.ProtoReflect())
	return merged, orphans
}

func merge(from, to, onto protoreflect.Message) (orphans []string) {
	fields := to.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case same(field, from, to):
		case isRows(field):
			lost := mergeRows(from.Get(field).List(), to.Get(field).List(), onto.Mutable(field).List())
			orphans = append(orphans, lost...)
		case slices.Contains(sets, field.Name()) && field.IsList() && !same(field, from, onto):
			mergeSets(from.Get(field).List(), to.Get(field).List(), onto.Mutable(field).List())
		case !to.Has(field):
			onto.Clear(field)
		case isNested(field):
			lost := merge(from.Get(field).Message(), to.Get(field).Message(), onto.Mutable(field).Message())
			orphans = append(orphans, lost...)
		case field.Kind() == protoreflect.StringKind && !field.IsList():
			text := keepLineEndings(from.Get(field).String(), to.Get(field).String(), onto.Get(field).String())
			onto.Set(field, protoreflect.ValueOfString(text))
		default:
			onto.Set(field, to.Get(field))
		}
	}
	return orphans
}

// keepLineEndings gives back the carriage returns that a form has taken from a text whose lines all had them.
func keepLineEndings(from, to, onto string) string {
	if !strings.Contains(from, "\n") || strings.ReplaceAll(from, "\n", "\r\n") != onto {
		return to
	}
	return strings.ReplaceAll(strings.ReplaceAll(to, "\r\n", "\n"), "\n", "\r\n")
}

// mergeSets takes away and adds only what was taken away and added.
func mergeSets(from, to, onto protoreflect.List) {
	before := textsOf(from)
	after := textsOf(to)
	merged := slices.DeleteFunc(textsOf(onto), func(item string) bool {
		return slices.Contains(before, item) && !slices.Contains(after, item)
	})
	for _, item := range after {
		if !slices.Contains(before, item) && !slices.Contains(merged, item) {
			merged = append(merged, item)
		}
	}
	onto.Truncate(0)
	for _, item := range merged {
		onto.Append(protoreflect.ValueOfString(item))
	}
}

func textsOf(list protoreflect.List) (texts []string) {
	for i := range list.Len() {
		texts = append(texts, list.Get(i).String())
	}
	return texts
}

func mergeRows(from, to, onto protoreflect.List) (orphans []string) {
	fromRows, inFrom := rowsOf(from)
	toRows, inTo := rowsOf(to)
	ontoRows, inOnto := rowsOf(onto)
	onto.Truncate(0)
	for i, r := range toRows {
		origin, known := inFrom[r.key]
		if !known && len(fromRows) == len(toRows) {
			// A row that stands where another has gone is that one, under a new name.
			_, stays := inTo[fromRows[i].key]
			origin, known = fromRows[i], !stays
		}
		target, present := inOnto[origin.key]
		if !present { // Both may have given it the same new name.
			target, present = inOnto[r.key]
		}
		switch {
		case !known:
			onto.Append(protoreflect.ValueOfMessage(r.Message))
		case present:
			orphans = append(orphans, merge(origin.Message, r.Message, target.Message)...)
			onto.Append(protoreflect.ValueOfMessage(target.Message))
		case !proto.Equal(origin.Interface(), r.Interface()):
			orphans = append(orphans, origin.title)
		}
	}
	for _, r := range ontoRows {
		_, wasThere := inFrom[r.key]
		if _, replaced := inTo[r.key]; !wasThere && !replaced {
			onto.Append(protoreflect.ValueOfMessage(r.Message))
		}
	}
	return orphans
}
