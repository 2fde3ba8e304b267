package server

import (
	"encoding/base64"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// hidden returns some hidden fields of a page, as the pairs that post takes.
func (r reply) hidden(names ...string) (pairs []string) {
	for _, name := range names {
		found := regexp.MustCompile(`name="`+name+`" value="([^"]*)"`).FindAllStringSubmatch(r.body, -1)
		pairs = append(pairs, name, html.UnescapeString(found[len(found)-1][1]))
	}
	return pairs
}

func TestAFieldThatIsPutBackAfterAConflictIsSaved(t *testing.T) {
	r := newRig(t)
	group := func(description, port string) *apiv1.VariableGroup {
		variables := []*apiv1.Variable{{Name: "port", Kind: "text", Value: port}}
		return &apiv1.VariableGroup{Name: "prod", Description: description, Variables: variables}
	}
	must(r.save(group("first", "80")))
	admin := r.signedIn("ada", "admin")
	save := func(page reply, description string) reply {
		return admin.post("/groups/prod/edit", slices.Concat(page.hidden("version", "untouched", "refused"), []string{
			"description", description,
			"variable", "port", "kind", "text", "value", "80",
			"variable", "token", "kind", "secret", "value", "typed-token",
		})...)
	}

	page := admin.get("/groups/prod/edit")
	must(r.save(group("theirs", "81")))
	page = save(page, "mine")
	page.want(t, http.StatusConflict)
	if sent := must(base64.RawURLEncoding.DecodeString(page.hidden("refused")[1])); strings.Contains(string(sent), "typed-") {
		t.Error("a refused form came back with its secret")
	}
	must(r.save(group("theirs again", "82")))
	page = save(page, "first")
	page.want(t, http.StatusConflict)
	save(page, "first").want(t, http.StatusSeeOther)

	saved, _ := r.definition(templates.KindGroup, "prod").(*apiv1.VariableGroup)
	wantEqual(t, "the field that was put back", saved.GetDescription(), "first")
	wantEqual(t, "the field that was never touched", saved.GetVariables()[0].GetValue(), "82")
	wantEqual(t, "whether the new secret lacks a value", saved.GetVariables()[1].GetMissing(), false)
}

func TestARoleThatIsPutBackAfterAConflictIsSaved(t *testing.T) {
	r := newRig(t)
	admin := r.signedIn("ada", "admin")
	r.signedIn("olga", "viewer")
	fields := []string{"version", "was_role", "touched_role"}
	opened := admin.get("/people/olga")
	must(r.users().UpdateUser(t.Context(), &apiv1.UpdateUserRequest{Name: "olga", Role: "admin"}))
	refused := admin.post("/people/olga", append(opened.hidden(fields...), "role", "operator", "password", password)...)
	refused.want(t, http.StatusConflict, "Type each new secret again")

	// The page's script takes only the version and what was touched from a refusal.
	again := slices.Concat(opened.hidden("was_role"), refused.hidden("version", "touched_role"))
	admin.post("/people/olga", append(again, "role", "viewer")...).want(t, http.StatusSeeOther)
	admin.get("/people/olga").want(t, http.StatusOK, `name="was_role" value="viewer"`)
}
