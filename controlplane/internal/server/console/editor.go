package console

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"

	"github.com/a-h/templ"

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

func (e editor) form(v *visit) error {
	var stored templates.Definition
	if !v.isNew() {
		reply, err := v.definitions(e.kind, v.r.PathValue("name"))
		if err != nil {
			return err
		}
		stored = templates.Each(reply.GetDefinitions())[0]
	}
	return e.show(v, stored)
}

// show takes nil for a blank form.
func (e editor) show(v *visit, d templates.Definition) error {
	return v.list(func(v *visit, all *apiv1.Definitions) templ.Component {
		switch e.kind {
		case templates.KindProject:
			p, _ := d.(*apiv1.Project)
			return projectForm(v, p, all)
		case templates.KindGroup:
			g, _ := d.(*apiv1.VariableGroup)
			return groupForm(v, g)
		case templates.KindCredential:
			c, _ := d.(*apiv1.Credential)
			return credentialForm(v, c)
		}
		t, exists := d.(*apiv1.Template)
		if !exists {
			t = &apiv1.Template{Diff: true, Stream: true}
		}
		return templateForm(v, t, all)
	})
}

func (e editor) save(v *visit) error {
	f := v.form()
	request := &apiv1.ApplyDefinitionsRequest{Definitions: &apiv1.Definitions{}, CreateOnly: v.isNew()}
	name := either(v.isNew(), f.text("name"), v.r.PathValue("name"))
	e.read(v, f, name, request.GetDefinitions())
	err := f.err()
	if err == nil {
		_, err = v.templateAPI.ApplyDefinitions(v.ctx, request)
	}
	if err != nil {
		v.note(err)
		v.problem = strings.TrimPrefix(v.problem, e.kind+" "+name+": ")
		return e.show(v, templates.Each(request.GetDefinitions())[0])
	}
	return v.redirect(
		link(either(e.kind == templates.KindTemplate, pathTo("templates", name), "/"+e.kind+"s"), "done", "saved"))
}

func (e editor) delete(v *visit) error {
	_, err := v.templateAPI.DeleteDefinition(v.ctx,
		&apiv1.DeleteDefinitionRequest{Kind: e.kind, Name: v.r.PathValue("name")})
	if err != nil {
		return err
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
	file, _, err := v.r.FormFile("archive")
	if err != nil { // None was chosen.
		return
	}
	defer file.Close()
	archive, err := io.ReadAll(file)
	if err != nil || !isArchive(archive) {
		f.fail("that is not a tar archive compressed with gzip; make one with `tar czf project.tar.gz -C DIR .`")
	} else {
		p.Snapshot, err = v.Upload(v.ctx, archive)
		if err != nil {
			*f.fault = err
		}
	}
}

func isArchive(data []byte) bool {
	plain, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		_, err = tar.NewReader(plain).Next()
	}
	return err == nil
}

func (v *visit) readGroup(f form, name string, into *apiv1.Definitions) {
	g := &apiv1.VariableGroup{Name: name, Description: f.text("description")}
	for _, row := range f.rows("variable", "value") {
		g.Variables = append(g.Variables, &apiv1.Variable{
			Name:    row.text("variable"),
			Kind:    row.text("kind"),
			Value:   row.exact("value"),
			Missing: !row.flag("stored"),
		})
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
