package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// SchemaFaults finds what would make a plugin's offers unusable.
func SchemaFaults(d action.Description) (faults []error) {
	seen := map[string]bool{}
	for _, offer := range d.Offers {
		what := fmt.Sprintf("the %s %q", offer.Kind, offer.Name)
		if !bundle.IsWord(offer.Name) {
			faults = append(faults, fmt.Errorf("%s cannot be called so; %s", what, bundle.WordRule))
		}
		if seen[what] {
			faults = append(faults, fmt.Errorf("%s is offered twice", what))
		}
		seen[what] = true
		for _, fault := range fieldFaults(offer.Schema) {
			faults = append(faults, fmt.Errorf("%s: %s", what, fault))
		}
	}
	return faults
}

func isType(typ value.Type) bool {
	return slices.Contains(
		[]value.Type{
			value.TypeText,
			value.TypePath,
			value.TypeBool,
			value.TypeInt,
			value.TypeFloat,
			value.TypeList,
			value.TypeMap,
			value.TypeRaw,
		},
		typ,
	)
}

func fieldFaults(schema *value.Schema) (faults []string) {
	names := schema.Names()
	for i, name := range names {
		if slices.Index(names, name) < i || name == "" {
			faults = append(faults, fmt.Sprintf("the name %q does not tell one argument from the others", name))
		}
	}
	freeForms := 0
	for _, field := range schema.Fields {
		if field.FreeForm {
			freeForms++
		}
		switch {
		case !isType(field.Type) || field.Elements != "" && !isType(field.Elements):
			faults = append(faults, fmt.Sprintf("%q has a type that muster does not know", field.Name))
		case field.FreeForm && freeForms > 1:
			faults = append(faults, fmt.Sprintf("%q is a second freeform argument", field.Name))
		case field.Default != "" && field.Required:
			faults = append(faults, fmt.Sprintf("%q is required, so its default would never apply", field.Name))
		case field.Default != "":
			alone := value.Schema{Fields: []value.Field{field}}
			if _, wrong := alone.Check("its default", value.NewMap(1).
				Set(field.Name, value.Text(field.Default))); len(wrong) > 0 {
				faults = append(faults, wrong[0].Error())
			}
		}
		if field.Options != nil {
			faults = append(faults, fieldFaults(field.Options)...)
		}
	}
	return faults
}

// DocumentationFaults finds what `muster doc` would leave a reader to guess.
func DocumentationFaults(d action.Description) (faults []error) {
	for _, offer := range d.Offers {
		if _, hidden := d.Find(action.KindAction, offer.Name); hidden && offer.Kind == action.KindModule {
			continue // Tasks see only the action.
		}
		lacks := func(format string, args ...any) {
			faults = append(faults, fmt.Errorf("the %s %s %s", offer.Kind, offer.Name, fmt.Sprintf(format, args...)))
		}
		if offer.Doc.Summary == "" {
			lacks("has no summary; give it an sdk.Doc")
		}
		if !strings.Contains(offer.Doc.Examples, d.Name+"."+offer.Name) {
			lacks("has no example that uses %s.%s; add one to its sdk.Doc", d.Name, offer.Name)
		}
		for _, name := range undocumented(offer.Schema, "") {
			lacks("does not explain its argument %q; give the field a doc tag", name)
		}
		for _, r := range offer.Doc.Returns {
			if r.Name == "" || r.Doc == "" || !isType(r.Type) {
				lacks(
					"must give its return value %q a name, a doc and one of the types str, path, bool, int, float, list, dict and raw",
					r.Name)
			}
		}
	}
	return faults
}

func undocumented(schema *value.Schema, prefix string) (names []string) {
	for _, field := range schema.Fields {
		if field.Doc == "" {
			names = append(names, prefix+field.Name)
		}
		if field.Options != nil {
			names = append(names, undocumented(field.Options, prefix+field.Name+".")...)
		}
	}
	return names
}

// NamingFaults finds redirects that lead nowhere, and names that hide each other.
func (in Installed) NamingFaults() (faults []error) {
	offered := func(name string) bool {
		return pluginhost.OffersName(in.Description, name) || slices.Contains(in.Resources(), name)
	}
	for _, old := range slices.Sorted(maps.Keys(in.Manifest.Redirects)) {
		target, _ := in.Manifest.Redirect(old)
		if short, own := strings.CutPrefix(target, in.Name+"."); offered(old) {
			faults = append(faults, fmt.Errorf("the manifest redirects %s, which the plugin still offers", old))
		} else if own && !offered(short) {
			faults = append(faults,
				fmt.Errorf("the manifest redirects %s to %s, which the plugin does not offer", old, short))
		}
	}
	for _, name := range in.Resources() {
		if pluginhost.OffersName(in.Description, name) {
			faults = append(faults,
				fmt.Errorf("%s has the name of something else that the plugin offers", bundle.ResourceFile(name)))
		}
	}
	return faults
}
