package client

import (
	"cmp"
	"context"
	_ "embed" // For the playbook.
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

//go:embed bootstrap.yml
var bootstrapPlaybook string

// bootstrapLifetime matters only if the command is killed: it revokes its tokens as it ends.
const bootstrapLifetime = 2 * time.Hour

// Bootstrap enrols the hosts of an inventory, with a playbook that installs the executor and joins the server.
type Bootstrap struct {
	// Server is the address at which the nodes reach the server.
	Server string
	// Groups and Labels are given to every node. Each also keeps its groups from the inventory.
	Groups []string
	Labels map[string]string
	// Prefix is the directory to install beneath, in place of /.
	Prefix  string
	NoStart bool

	// tokens are the ids of the join tokens that it has made.
	tokens []string
}

// CheckPrefix refuses one that would not be a single word in a service unit.
func (b *Bootstrap) CheckPrefix() error {
	if regexp.MustCompile(`^(/[\w.+-]*)*$`).MatchString(b.Prefix) {
		return nil
	}
	return ArgumentError{errors.New(
		"--prefix goes into a service unit, so it must be an absolute path of letters, digits and _ . + -")}
}

// Prepare makes the join tokens, and returns the plan that uses them. Call RevokeTokens afterwards, also if it fails.
func (b *Bootstrap) Prepare(
	ctx context.Context, nodes apiv1.NodeServiceClient, session *runner.Session,
) (*playbook.Plan, error) {
	root, err := yaml.Parse(&source.File{Path: "muster node bootstrap", Text: bootstrapPlaybook})
	if err != nil {
		return nil, err
	}
	plan, err := session.Compiler.CompileText(root, ".")
	if err != nil {
		return nil, err
	}
	hosts, err := session.Inventory.Hosts(cmp.Or(session.Engine().Options.Limit, "all"))
	if err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		return nil, errors.New("there are no hosts to enrol; give an inventory with -i")
	}
	secrets := session.Engine().Secrets
	for _, host := range hosts {
		token, err := b.makeToken(ctx, nodes, host)
		if err != nil {
			return nil, err
		}
		secrets.Add(token)
		_, err = session.Inventory.AddHost(host.Name, nil, b.variables(token))
		if err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// makeToken makes one for the host's own name and groups alone, so that no host can enrol as another.
func (b *Bootstrap) makeToken(
	ctx context.Context, nodes apiv1.NodeServiceClient, host *inventory.Host,
) (string, error) {
	groups := slices.Clone(b.Groups)
	for _, group := range host.GroupNames() {
		if name := value.String(group); name != "ungrouped" {
			groups = append(groups, name)
		}
	}
	reply, err := nodes.CreateJoinToken(ctx, &apiv1.CreateJoinTokenRequest{
		Names:    host.Name,
		Groups:   groups,
		Labels:   b.Labels,
		Uses:     1,
		Lifetime: durationpb.New(bootstrapLifetime),
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", host.Name, PlainStatus(enrolment.Explain(b.Server, err)))
	}
	b.tokens = append(b.tokens, reply.GetToken().GetId())
	return reply.GetSecret(), nil
}

// variables are what the playbook reads of one host.
func (b *Bootstrap) variables(token string) *value.Map {
	prefix := strings.TrimRight(b.Prefix, "/")
	settings := value.NewMap(4).
		Set("token", value.Text(token)).
		Set("server", value.Text(b.Server)).
		Set("prefix", value.Text(prefix)).
		Set("start", value.Bool(!b.NoStart && prefix == ""))
	return value.NewMap(1).Set("muster_bootstrap", settings)
}

// RevokeTokens revokes the join tokens that Prepare made, even once ctx has been cancelled.
func (b *Bootstrap) RevokeTokens(ctx context.Context, nodes apiv1.NodeServiceClient) error {
	ctx = context.WithoutCancel(ctx)
	for _, id := range b.tokens {
		_, err := nodes.RevokeJoinToken(ctx, &apiv1.RevokeJoinTokenRequest{Id: id})
		if err != nil {
			return fmt.Errorf("some join tokens were not revoked, and will expire within %s: %w",
				bootstrapLifetime, PlainStatus(err))
		}
	}
	return nil
}
