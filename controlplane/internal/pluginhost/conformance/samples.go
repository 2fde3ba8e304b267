package conformance

import (
	"fmt"

	"github.com/musterfleet/muster/proto/value"
)

// sampleText is no address, and as a path it lies in the subject's empty working directory.
// An offer's examples are not used, since they name real files and services.
const sampleText = "muster-check"

// goodArguments gives each required argument a value that its schema admits.
func goodArguments(schema *value.Schema) *value.Map {
	args := &value.Map{}
	for _, field := range schema.Fields {
		if field.Required {
			args.Set(field.Name, sample(field, field.Type))
		}
	}
	return args
}

func sample(field value.Field, typ value.Type) value.Value {
	switch {
	case typ == value.TypeList && field.Elements == value.TypeList:
		return value.List{}
	case typ == value.TypeList:
		return value.List{sample(field, field.Elements)}
	case field.Options != nil:
		return goodArguments(field.Options)
	case typ == value.TypeMap:
		return &value.Map{}
	case len(field.Choices) > 0:
		choice, _ := value.Convert(value.Text(field.Choices[0]), typ)
		return choice
	case typ == value.TypeBool:
		return value.Bool(false)
	case typ == value.TypeInt:
		return value.Int(1)
	case typ == value.TypeFloat:
		return value.Float(1)
	}
	return value.Text(sampleText)
}

// mistake is a set of arguments with one fault.
type mistake struct {
	what string
	args *value.Map
}

// mistakes holds only arguments that muster's own check of the schema refuses.
func mistakes(schema *value.Schema) (all []mistake) {
	add := func(args *value.Map, format, name string) {
		if _, faults := schema.Check("", args); len(faults) > 0 {
			all = append(all, mistake{fmt.Sprintf(format, name), args})
		}
	}
	const unknown = "no_such_argument"
	add(goodArguments(schema).Set(unknown, value.Text(sampleText)), "with the unknown argument %q", unknown)
	for _, field := range schema.Fields {
		lacking := goodArguments(schema)
		lacking.Delete(field.Name)
		add(lacking, "without the required %q", field.Name)
		var wrong value.Value = value.Text(sampleText)
		if field.Type == value.TypeList {
			wrong = value.NewMap(1).Set(sampleText, wrong)
		}
		add(goodArguments(schema).Set(field.Name, wrong), "with a value that %q cannot take", field.Name)
	}
	return all
}

// oddInputs are what a template may hand to any filter, test or lookup.
func oddInputs() []value.Value {
	return []value.Value{value.Null{}, value.Int(1), value.Text("\xff"), value.List{}, &value.Map{}}
}
