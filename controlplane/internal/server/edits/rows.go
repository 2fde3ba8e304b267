package edits

import (
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// row is an item of a list of messages, such as a variable or a question.
type row struct {
	protoreflect.Message
	// key finds the same row in another version of the list.
	key string
	// title holds no secret.
	title string
}

func rowsOf(list protoreflect.List) (rows []row, byKey map[string]row) {
	byKey = map[string]row{}
	repeats := map[string]int{}
	for i := range list.Len() {
		r := row{Message: list.Get(i).Message()}
		r.key, r.title = identify(r.Message)
		repeats[r.key]++
		r.key += " " + strconv.Itoa(repeats[r.key])
		rows = append(rows, r)
		byKey[r.key] = r
	}
	return rows, byKey
}

func identify(m protoreflect.Message) (key, title string) {
	switch m := m.Interface().(type) {
	case *apiv1.Variable:
		key = "variable " + m.GetName()
		if templateinput.IsEnvironment(m) {
			key = "environment value " + m.GetName()
		}
		if templateinput.IsSecret(m) {
			return key, "secret " + key
		}
	case *apiv1.Question:
		key = "question " + m.GetVariable()
	case *apiv1.TemplateSchedule:
		key = "schedule " + m.GetCron() + " " + m.GetTimeZone()
	case *apiv1.Gate:
		key = "gate " + gate.Describe(m)
	case *apiv1.Notification:
		// The path of a chat service's webhook is as good as a password.
		title = "notification"
		if parsed, err := url.Parse(m.GetUrl()); err == nil {
			title += " to " + parsed.Host
		}
		return m.GetUrl(), title
	default:
		key = string(m.ProtoReflect().Descriptor().Name())
	}
	key = strings.Join(strings.Fields(key), " ")
	return key, key
}

func isRows(field protoreflect.FieldDescriptor) bool { return field.IsList() && field.Message() != nil }

// isNested reports whether a field is a message whose own fields are edited one by one.
func isNested(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsList() && !field.IsMap() &&
		field.Message().FullName().Parent() != "google.protobuf"
}

func same(field protoreflect.FieldDescriptor, one, other protoreflect.Message) bool {
	return one.Has(field) == other.Has(field) && one.Get(field).Equal(other.Get(field))
}
