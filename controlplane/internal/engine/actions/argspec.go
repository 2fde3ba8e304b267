package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type validateArgs struct {
	Spec     *value.Map `arg:"argument_spec,required" doc:"For each variable: type, elements, required, choices, options, no_log."`
	Provided *value.Map `arg:"provided_arguments" doc:"Values to check in place of the variables of the same names."`
	Context  *value.Map `arg:"validate_args_context" doc:"Says in the result what was checked."`
}

func validateEntry() catalog.Entry {
	doc := module.Doc{
		Summary: "Check variables against an argument spec, as a role with one does at its start.", ReadOnly: true,
		Examples: "- validate_argument_spec:\n    argument_spec:\n      port: {type: int, required: true}\n",
		Returns:  []module.Return{{Name: "argument_errors", Type: value.TypeList, Doc: "What is wrong."}},
	}
	return entry("validate_argument_spec", doc, catalog.Traits{}, validate)
}

func validate(ctx context.Context, engine Engine, _ action.Invocation, args validateArgs) (action.Result, error) {
	schema := schemaOf(args.Spec)
	given := &value.Map{}
	for name := range args.Spec.All() {
		v, defined, err := engine.Var(ctx, name)
		if err != nil {
			return action.Result{}, err
		} else if defined {
			given.Set(name, v)
		}
	}
	given.Update(args.Provided)
	for i, field := range schema.Fields {
		// Null is a value of these types.
		if given.Has(field.Name) && (field.Type == value.TypeRaw || field.Type == value.TypeText) {
			schema.Fields[i].Required = false
		}
	}
	schema.EachSecret(given, func(v value.Value) { value.EachScalar(v, engine.Context(ctx).Secrets.Add) })
	_, faults := schema.Check("the spec", given)
	values := value.NewMap(3).Set("validate_args_context", args.Context.Clone())
	if len(faults) == 0 {
		return action.Result{Message: "The arg spec validation passed", Values: values}, nil
	}
	problems := describeFaults(faults)
	values.Set("argument_spec_data", args.Spec).Set("argument_errors", value.Texts(problems))
	message := fmt.Sprintf("Validation of arguments failed:\n%s", strings.Join(problems, "\n"))
	return action.Result{Failed: true, Message: message, Values: values}, nil
}

// describeFaults puts all that is missing into one line, which the tests of roles match on.
func describeFaults(faults []*value.ArgError) (problems []string) {
	const missingPrefix = "missing required arguments: "
	var missing []string
	for _, fault := range faults {
		name, isMissing := strings.CutPrefix(fault.Customary, missingPrefix)
		if isMissing && fault.Name == "" {
			missing = append(missing, name)
			continue
		}
		problems = append(problems, fault.Error())
	}
	if missing == nil {
		return problems
	}
	slices.Sort(missing)
	return slices.Insert(problems, 0, missingPrefix+strings.Join(missing, ", "))
}

func schemaOf(spec *value.Map) *value.Schema {
	schema := &value.Schema{}
	for name := range spec.All() {
		option := spec.Map(name)
		field := value.Field{
			Name:     name,
			Type:     value.TypeText,
			Elements: value.TypeRaw,
			Required: option.Bool("required"),
			Secret:   option.Bool("no_log"),
		}
		if option.Has("type") {
			field.Type = value.Type(option.Text("type"))
		}
		if option.Has("elements") {
			field.Elements = value.Type(option.Text("elements"))
		}
		if options := option.Map("options"); options != nil {
			field.Options = schemaOf(options)
		}
		if choices, ok := option.Get("choices"); ok {
			list, _ := choices.(value.List)
			for _, choice := range list {
				field.Choices = append(field.Choices, value.String(choice))
			}
		}
		aliases, _ := option.Get("aliases")
		value.EachScalar(aliases, func(alias string) { field.Aliases = append(field.Aliases, alias) })
		schema.Fields = append(schema.Fields, field)
	}
	return schema
}
