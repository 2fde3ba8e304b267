package console

import (
	"cmp"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// editor serves the form of one kind of definition.
type editor struct {
	kind string
	// read adds what the form describes. It does so even if the form has a fault.
	read func(v *visit, f form, name string, into *apiv1.Definitions)
}

func (v *visit) definitions(kind, name string) (*apiv1.ListDefinitionsResponse, error) {
	return v.templateAPI.ListDefinitions(v.ctx, &apiv1.ListDefinitionsRequest{Kind: kind, Name: name})
}

func (v *visit) list(show func(*visit, *apiv1.Definitions) templ.Component) error {
	reply, err := v.definitions("", "")
	if err != nil {
		return err
	}
	return v.render(show(v, reply.GetDefinitions()))
}

func (v *visit) listProjects() error    { return v.list(projectsPage) }
func (v *visit) listGroups() error      { return v.list(groupsPage) }
func (v *visit) listCredentials() error { return v.list(credentialsPage) }

func (v *visit) isNew() bool { return v.r.PathValue("name") == "" }

// draft is what the form of a definition shows.
type draft struct {
	templates.Definition
	// version is the one that it was made from, and untouched what the form would have sent then, encoded.
	version, untouched string
	// refused holds, encoded, what the form has sent in each save that met a conflict.
	refused []string
}

func (e editor) blank() templates.Definition {
	switch e.kind {
	case templates.KindProject:
		return &apiv1.Project{}
	case templates.KindGroup:
		return &apiv1.VariableGroup{}
	case templates.KindCredential:
		return &apiv1.Credential{}
	}
	return &apiv1.Template{Diff: true, Stream: true}
}

func (e editor) stored(v *visit) (templates.Definition, error) {
	reply, err := v.definitions(e.kind, v.r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return templates.Each(reply.GetDefinitions())[0], nil
}

func (e editor) parse(v *visit, f form, name string) templates.Definition {
	read := &apiv1.Definitions{}
	e.read(v, f, name, read)
	return templates.Each(read)[0]
}

func (e editor) form(v *visit) error {
	if v.isNew() {
		return e.show(v, draft{Definition: e.blank()})
	}
	stored, err := e.stored(v)
	if err != nil {
		return err
	}
	shown, err := e.untouched(v, stored)
	if err != nil {
		return err
	}
	return e.show(v, draft{Definition: stored, version: stored.GetVersion(), untouched: shown})
}

// untouched encodes the definition that a stored one's form sends if nobody touches it.
func (e editor) untouched(v *visit, stored templates.Definition) (string, error) {
	all, err := v.definitions("", "")
	if err != nil {
		return "", err
	}
	values, err := untouched(v.ctx, editorFields(v, stored, all.GetDefinitions()))
	if err != nil {
		return "", err
	}
	return encodeForForm(e.parse(v, form{values: values, fault: new(error)}, stored.GetName())), nil
}

// encodeForForm leaves out the secrets, since no page holds one.
func encodeForForm(d templates.Definition) string {
	encoded, _ := proto.Marshal(withoutSecrets(d)) // Text that is no UTF-8 is refused when it is saved.
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func (e editor) decode(text string) (templates.Definition, error) {
	d := e.blank()
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || proto.Unmarshal(encoded, d) != nil {
		return nil, invalid("the form could not be read")
	}
	return d, nil
}

func (e editor) show(v *visit, d draft) error {
	return v.list(func(v *visit, all *apiv1.Definitions) templ.Component { return editorPage(v, d, all) })
}

func (e editor) save(v *visit) error {
	f := v.form()
	name := either(v.isNew(), f.text("name"), v.r.PathValue("name"))
	typed := draft{e.parse(v, f, name), f.text("version"), f.text("untouched"), f.split("refused", " ")}
	if p, isProject := typed.Definition.(*apiv1.Project); isProject && f.text("source") == "upload" {
		v.readArchive(f, p)
	}
	holdsSecret := !proto.Equal(typed.Definition, withoutSecrets(typed.Definition))
	err := f.err()
	if err == nil {
		err = e.apply(v, typed)
	}
	if err != nil {
		typed.version = v.noteStale(err, e.kind)
		v.problem = strings.TrimPrefix(v.problem, e.kind+" "+name+": ")
		if holdsSecret {
			v.noteLostSecret()
		}
		if edits.ConflictOf(err) != nil {
			typed.refused = append(typed.refused, encodeForForm(typed.Definition))
		}
		v.retype(parsedFields...)
		return e.show(v, typed)
	}
	return v.redirect(
		link(either(e.kind == templates.KindTemplate, pathTo("templates", name), "/"+e.kind+"s"), "done", "saved"))
}

func withoutSecrets(d templates.Definition) templates.Definition {
	bare := proto.CloneOf(d)
	switch bare := bare.(type) {
	case *apiv1.Credential:
		bare.Secret = ""
	case *apiv1.VariableGroup:
		for _, variable := range bare.GetVariables() {
			if templateinput.IsSecret(variable) {
				variable.Value = ""
			}
		}
	}
	return bare
}

func (e editor) apply(v *visit, typed draft) (err error) {
	d := typed.Definition
	if !v.isNew() {
		d, err = e.merge(v, typed)
		if err != nil {
			return err
		}
	}
	_, err = v.templateAPI.ApplyDefinitions(v.ctx,
		&apiv1.ApplyDefinitionsRequest{Definitions: templates.Only(d), CreateOnly: v.isNew()})
	return err
}

// merge returns the stored definition, with what was touched in the form.
func (e editor) merge(v *visit, typed draft) (templates.Definition, error) {
	stored, err := e.stored(v)
	if status.Code(err) == codes.NotFound {
		return nil, deletedSince(e.kind)
	} else if err != nil {
		return nil, err
	}
	if typed.untouched == "" { // A script may post a form that it has never read.
		typed.untouched, err = e.untouched(v, stored)
		if err != nil {
			return nil, err
		}
	}
	shown, err := e.decode(typed.untouched)
	if err != nil {
		return nil, err
	}
	_, orphans := edits.Merge(shown, typed.Definition, stored)
	// Each refused save is a step, so a field that is put back after a conflict still counts as touched.
	merged := stored
	for _, encoded := range typed.refused {
		sent, err := e.decode(encoded)
		if err != nil {
			return nil, err
		}
		merged, _ = edits.Merge(shown, sent, merged)
		shown = sent
	}
	merged, _ = edits.Merge(shown, typed.Definition, merged)
	templates.SetVersion(merged, cmp.Or(typed.version, stored.GetVersion()))
	// A stale version is refused with the list of changes, which its author must see first.
	if len(orphans) > 0 && merged.GetVersion() == stored.GetVersion() {
		return nil, status.Errorf(codes.FailedPrecondition,
			"you changed the %.200s, which somebody else has removed or replaced, so nothing was saved; "+
				"remove it from this form, save, and then edit the %s again", orphans[0], e.kind)
	}
	dropReplacedReferences(merged)
	return merged, nil
}

// dropReplacedReferences lets a secret that was typed take the place of one that came from a store.
func dropReplacedReferences(d templates.Definition) {
	switch d := d.(type) {
	case *apiv1.Credential:
		if d.GetSecret() != "" {
			d.From = ""
		}
	case *apiv1.VariableGroup:
		for _, variable := range d.GetVariables() {
			if variable.GetValue() != "" || variable.GetMissing() || !templateinput.IsSecret(variable) {
				variable.From = ""
			}
		}
	}
}

func (e editor) delete(v *visit) error {
	request := &apiv1.DeleteDefinitionRequest{Kind: e.kind, Name: v.r.PathValue("name")}
	request.Version = v.form().text("version")
	_, err := v.templateAPI.DeleteDefinition(v.ctx, request)
	if err != nil {
		v.noteConflict(err, "the "+e.kind+" has changed since you opened it",
			"Nothing was deleted. Reload the page to see it as it is now.")
		return e.form(v)
	}
	return v.redirect(link("/"+e.kind+"s", "done", "deleted"))
}

func (v *visit) rotateKey() error {
	if _, err := v.templateAPI.RotateKey(v.ctx, &apiv1.RotateKeyRequest{}); err != nil {
		return err
	}
	return v.redirect(link("/credentials", "done", "rotated"))
}

func (v *visit) readProject(f form, name string, into *apiv1.Definitions) {
	p := &apiv1.Project{Name: name, Description: f.text("description")}
	into.Projects = append(into.Projects, p)
	if f.text("source") != "upload" {
		p.Git = f.text("git")
		p.Ref = f.text("ref")
		p.Credential = f.text("credential")
		return
	}
	p.Snapshot = f.text("snapshot")
}

// readArchive stores the archive that was chosen, if any, as the project's snapshot.
func (v *visit) readArchive(f form, p *apiv1.Project) {
	file, _, err := v.r.FormFile("archive")
	if err != nil {
		return
	}
	defer file.Close()
	archive, err := io.ReadAll(file)
	if err == nil {
		err = snapshot.Check(archive)
	}
	if err != nil {
		f.fail("%s", err)
		return
	}
	p.Snapshot, err = v.Upload(v.ctx, archive)
	*f.fault = cmp.Or(*f.fault, err)
}

func (v *visit) readGroup(f form, name string, into *apiv1.Definitions) {
	g := &apiv1.VariableGroup{Name: name, Description: f.text("description")}
	for _, row := range f.rows("variable", "value") {
		variable := &apiv1.Variable{Name: row.text("variable"), Kind: row.text("kind"), Value: row.exact("value")}
		if templateinput.IsSecret(variable) {
			variable.Value = templates.TrimSecret(variable.GetValue())
			variable.Missing = !row.flag("stored")
		}
		g.Variables = append(g.Variables, variable)
	}
	into.Groups = append(into.Groups, g)
}

// readCredential passes over the fields that the form hides for the chosen kind.
func (v *visit) readCredential(f form, name string, into *apiv1.Definitions) {
	c := &apiv1.Credential{
		Name:        name,
		Description: f.text("description"),
		Kind:        f.text("kind"),
		Secret:      f.exact("secret"),
	}
	switch c.GetKind() {
	case templateinput.SSHKey:
		c.Secret = f.exact("key")
		fallthrough
	case templateinput.SSHPassword:
		c.User = f.text("user")
		c.KnownHosts = f.text("known_hosts")
	case templateinput.BecomePassword, templateinput.GitToken:
		c.User = f.text("user")
	case templateinput.VaultPassword:
		c.VaultId = f.text("vault_id")
	}
	into.Credentials = append(into.Credentials, c)
}

func namesOf[D templates.Definition](list []D) (names []string) {
	for _, d := range list {
		names = append(names, d.GetName())
	}
	return names
}

func credentialsOf(all *apiv1.Definitions, kinds ...string) []string {
	return namesOf(slices.DeleteFunc(slices.Clone(all.GetCredentials()),
		func(c *apiv1.Credential) bool { return !slices.Contains(kinds, c.GetKind()) }))
}

func orNone(label string, names []string) []choice {
	return append([]choice{{"", label}}, choicesOf(names...)...)
}
