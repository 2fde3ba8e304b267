package e2e

import "testing"

func TestRolloutsAndTemplatesHeedSettingsAndFindPlaybooksOfCollections(t *testing.T) {
	t.Parallel()
	const collection = "collections/ansible_collections/acme/shop/"
	f := newRolloutFleet(t, "a", map[string]string{
		"ansible.cfg":                             "[defaults]\nplaybook_vars_root = all\n",
		collection + "playbooks/setup.yml":        "- {hosts: all, gather_facts: false, roles: [hello]}",
		collection + "roles/hello/tasks/main.yml": "- debug: {msg: from the collection}",
	})
	const refusal = "ansible.cfg:2: muster cannot honour [defaults] playbook_vars_root"
	wantAll(t, f.rollout(4, "start", "acme.shop.setup"), refusal)
	const definitions = `
projects: [{name: site, upload: $PROJECT}]
templates: [{name: site, project: site, playbook: acme.shop.setup}]
`
	f.apply(definitions)
	wantAll(t, f.run(2, "muster", "template", "launch", "site", "--follow"), refusal)

	f.write("ansible.cfg", "[defaults]\ncallback_result_format = yaml\n")
	const shown = "=> \n    msg: from the collection"
	wantAll(t, f.rollout(0, "start", "acme.shop.setup", "--follow"), shown)
	f.apply(definitions)
	wantAll(t, f.run(0, "muster", "template", "launch", "site", "--follow"), shown)
}
