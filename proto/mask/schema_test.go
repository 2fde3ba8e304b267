package mask

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	// A schema is checked once it is imported here.
	_ "github.com/musterfleet/muster/proto/muster/api/v1"
	_ "github.com/musterfleet/muster/proto/muster/executor/v1"
	_ "github.com/musterfleet/muster/proto/muster/journal/v1"
	_ "github.com/musterfleet/muster/proto/muster/plugin/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	_ "github.com/musterfleet/muster/proto/muster/worker/v1"
)

func TestEveryTextFieldDeclaresItsKind(t *testing.T) {
	checked := 0
	var check func(protoreflect.MessageDescriptors)
	check = func(messages protoreflect.MessageDescriptors) {
		for i := range messages.Len() {
			message := messages.Get(i)
			check(message.Messages())
			for j := 0; j < message.Fields().Len() && !message.IsMapEntry(); j++ {
				checked++
				if problem := problemWith(message.Fields().Get(j)); problem != "" {
					t.Errorf("%s %s", message.Fields().Get(j).FullName(), problem)
				}
			}
		}
	}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		if strings.HasPrefix(string(file.Package()), "muster.") {
			check(file.Messages())
		}
	}
	if checked == 0 {
		t.Error("no schema is registered")
	}
}

func problemWith(field protoreflect.FieldDescriptor) string {
	kind, role := optionsOf(field)
	element := elementOf(field)
	text := element.Kind() == protoreflect.StringKind || element.Kind() == protoreflect.BytesKind
	holdsValue := element.Message() != nil && isValue(element.Message())
	switch {
	case isValue(field.ContainingMessage()):
		if text && kind != valuev1.Kind_KIND_INHERITED {
			return "is part of Value, and must be KIND_INHERITED"
		}
	case kind == valuev1.Kind_KIND_INHERITED:
		return "is no part of Value, and cannot be KIND_INHERITED"
	case kind == valuev1.Kind_KIND_UNSPECIFIED && (text || holdsValue || field.IsMap() && field.MapKey().Kind() == protoreflect.StringKind):
		return "must declare KIND_DATA or KIND_DISPLAY"
	case role == valuev1.Role_ROLE_SECRETS && (!text || field.IsMap() || kind != valuev1.Kind_KIND_DATA):
		return "holds secrets, so it must be text or bytes of KIND_DATA"
	case role == valuev1.Role_ROLE_CHUNK && (!text || field.Cardinality() == protoreflect.Repeated || kind != valuev1.Kind_KIND_DISPLAY):
		return "is a chunk, so it must be one text or bytes of KIND_DISPLAY"
	case role == valuev1.Role_ROLE_CHUNK_KEY && kind == valuev1.Kind_KIND_DISPLAY:
		return "names a chunked text, so it cannot be KIND_DISPLAY"
	case role == valuev1.Role_ROLE_CHUNK_END && field.Kind() != protoreflect.BoolKind:
		return "ends a chunked text, so it must be a bool"
	}
	return ""
}
