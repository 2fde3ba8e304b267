package templates

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport/sshagent"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/gitsrc"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	largestDefinition  = 512 << 10
	longestValue       = 64 << 10
	longestDescription = 2000
	mostItems          = 100
	shortestSigningKey = 16
)

var (
	definitionName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)
	variableName   = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)
	launcherName   = regexp.MustCompile(`^(user|group|token):\PC+$`)
	loginName      = regexp.MustCompile(`^([^-\s\pC][^\s\pC]*)?$`)
)

// check finds the faults that a definition has by itself. It never quotes a secret.
func check(d Definition) error {
	switch {
	case !definitionName.MatchString(d.GetName()):
		return errors.New("a name is 1 to 64 letters, digits and _ . -, and starts with a letter or digit")
	case len(d.GetDescription()) > longestDescription:
		return fmt.Errorf("a description has at most %d bytes", longestDescription)
	case proto.Size(d) > largestDefinition:
		return fmt.Errorf("it is larger than the limit of %d KiB", largestDefinition>>10)
	}
	switch d := d.(type) {
	case *apiv1.Credential:
		return checkCredential(d)
	case *apiv1.Project:
		return checkProject(d)
	case *apiv1.VariableGroup:
		return checkGroup(d)
	}
	return checkTemplate(d.(*apiv1.Template))
}

func oneOf(what, given string, choices ...string) error {
	if slices.Contains(choices, given) {
		return nil
	}
	last := len(choices) - 1
	return fmt.Errorf("%s must be %s or %s, not %.40q", what, strings.Join(choices[:last], ", "), choices[last], given)
}

func checkCredential(c *apiv1.Credential) error {
	kind := c.GetKind()
	secret := c.GetSecret()
	err := oneOf(
		"the kind",
		kind,
		slices.Concat(RunCredentials, []string{templateinput.GitToken, templateinput.WebhookSecret})...)
	if err != nil {
		return err
	}
	if err := checkStore(c); err != nil {
		return err
	}
	switch {
	case c.GetUser() != "" && (kind == templateinput.VaultPassword || kind == templateinput.WebhookSecret):
		return fmt.Errorf("a %s has no user", kind)
	case c.GetVaultId() != "" && kind != templateinput.VaultPassword:
		return errors.New("only a vault_password has a vault id")
	case c.GetKnownHosts() != "" && kind != templateinput.SSHKey && kind != templateinput.SSHPassword:
		return errors.New("only an ssh_key or an ssh_password has known hosts")
	case !loginName.MatchString(c.GetUser()):
		return errors.New("a user's name has no spaces, and does not start with -")
	case kind != templateinput.SSHKey && strings.ContainsAny(secret, "\r\n\x00"):
		return errors.New("the secret must be one line")
	case kind == templateinput.WebhookSecret && secret != "" && len(secret) < shortestSigningKey:
		return fmt.Errorf("a webhook's secret has at least %d characters; make one with `openssl rand -hex 32`",
			shortestSigningKey)
	}
	for line := range strings.Lines(c.GetKnownHosts()) {
		line = strings.TrimSpace(line)
		if _, _, _, _, _, err := ssh.ParseKnownHosts([]byte(line)); err != nil && line != "" && line[0] != '#' {
			return errors.New("the known hosts are not lines of HOST TYPE KEY, as ssh-keyscan prints them")
		}
	}
	if kind == templateinput.SSHKey && secret != "" {
		return sshagent.Check(secret)
	}
	return nil
}

func checkProject(p *apiv1.Project) error {
	switch {
	case (p.GetGit() == "") == (p.GetSnapshot() == ""):
		return errors.New("a project needs a git repository or an upload, and not both")
	case p.GetGit() != "":
		return gitsrc.Check(p.GetGit(), p.GetRef())
	case p.GetRef() != "" || p.GetCredential() != "":
		return errors.New("an upload has no ref and no credential")
	}
	return nil
}

func checkVariableName(name string) error {
	if !variableName.MatchString(name) {
		return fmt.Errorf("%.40q cannot name a variable; use letters, digits and _, and start with no digit", name)
	}
	return nil
}

func checkGroup(g *apiv1.VariableGroup) error {
	seen := map[string]bool{}
	for _, v := range g.GetVariables() {
		name := v.GetName()
		if err := checkVariableName(name); err != nil {
			return err
		}
		err := oneOf("the kind of "+name, v.GetKind(), templateinput.Text, templateinput.YAML, templateinput.Secret,
			templateinput.Environment, templateinput.SecretEnvironment)
		if err != nil {
			return err
		}
		if err := checkFrom(v.GetFrom(), v.GetValue()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		switch {
		case v.GetFrom() != "" && !templateinput.IsSecret(v):
			return fmt.Errorf("%s comes from a store, so it must be a secret", name)
		case seen[slotOf(v)]:
			return fmt.Errorf("the variable %s is set twice", name)
		case len(v.GetValue()) > longestValue || strings.Contains(v.GetValue(), "\x00"):
			return fmt.Errorf("the value of %s must be text of at most %d KiB", name, longestValue>>10)
		case v.GetKind() == templateinput.YAML:
			root, err := yaml.Parse(&source.File{Path: name, Text: v.GetValue()})
			if err != nil {
				return err
			}
			if root.Tagged() {
				return fmt.Errorf("%s takes no !vault or !unsafe; make it a secret, whose value is never a template", name)
			}
		}
		seen[slotOf(v)] = true
	}
	return nil
}

func checkTemplate(t *apiv1.Template) error {
	switch {
	case t.GetProject() == "":
		return errors.New("it needs a project")
	case !filepath.IsLocal(t.GetPlaybook()):
		return errors.New("it needs a playbook, named by its path within the project")
	case max(len(t.GetSurvey()), len(t.GetSchedules()), len(t.GetNotifications()), len(t.GetGroups()),
		len(t.GetCredentials())) > mostItems:
		return fmt.Errorf("it may have at most %d each of questions, schedules, notifications, groups and credentials",
			mostItems)
	}
	for _, inventory := range t.GetInventory() {
		if !filepath.IsLocal(inventory) {
			return fmt.Errorf("the inventory %.100q lies outside the project", inventory)
		}
	}
	for _, launcher := range t.GetLaunchers() {
		if !launcherName.MatchString(launcher) {
			return fmt.Errorf("write the launcher %.40q as user:NAME, group:NAME or token:NAME", launcher)
		}
	}
	if err := errors.Join(rollout.CheckPolicy(t.GetPolicy()), checkSurvey(t.GetSurvey())); err != nil {
		return err
	}
	for i, s := range t.GetSchedules() {
		if err := checkSchedule(s, t.GetSurvey()); err != nil {
			return fmt.Errorf("schedule %d: %w", i+1, err)
		}
	}
	for i, n := range t.GetNotifications() {
		if err := checkNotification(n); err != nil {
			return fmt.Errorf("notification %d: %w", i+1, err)
		}
	}
	return nil
}

func checkSchedule(s *apiv1.TemplateSchedule, survey []*apiv1.Question) error {
	if _, err := time.LoadLocation(s.GetTimeZone()); err != nil || s.GetTimeZone() == "Local" {
		return fmt.Errorf("there is no time zone %.60q; write one such as Europe/Oslo", s.GetTimeZone())
	}
	if strings.Contains(s.GetCron(), "TZ=") {
		return errors.New("give the time zone by itself, and not in the cron expression")
	}
	if _, err := rollout.NextRun(s.GetCron(), time.Now()); err != nil {
		return err
	}
	for _, q := range survey {
		_, answered := s.GetAnswers()[q.GetVariable()]
		if q.GetKind() == SecretQuestion && (answered || q.GetRequired()) {
			return fmt.Errorf("a schedule cannot answer the secret question %s; keep that secret in a variable group",
				q.GetVariable())
		}
	}
	if _, faults := answer(survey, s.GetAnswers()); len(faults) > 0 {
		return faults
	}
	return nil
}

func checkNotification(n *apiv1.Notification) error {
	parsed, err := url.Parse(n.GetUrl())
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" ||
		parsed.User != nil {
		return errors.New("it needs an http or https URL, with no password in it")
	}
	if parsed.Path == hiddenPath {
		return errors.New("its URL is cut short, as it is shown to all but admins; write it whole, or show it as an admin")
	}
	if err := oneOf("the format", cmp.Or(n.GetFormat(), FormatJSON), FormatJSON, FormatSlack, FormatTeams); err != nil {
		return err
	}
	if n.GetCredential() == "" && !isChat(n.GetFormat()) {
		return errors.New("it needs a credential of the kind webhook_secret to sign with, or the format slack or teams")
	}
	for _, event := range n.GetEvents() {
		err := oneOf("an event", event, rollout.EventEnded, rollout.EventApproval, rollout.EventPaused,
			rollout.EventStalled)
		if err != nil {
			return err
		}
	}
	return nil
}
