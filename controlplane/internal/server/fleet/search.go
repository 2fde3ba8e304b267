package fleet

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet/nodequery"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// factsAtOnce is how many nodes' facts one statement reads.
	factsAtOnce = 100
	// factReaders is how many such statements one search runs at a time. It leaves connections for rollouts.
	factReaders = 2
)

// ListNodes implements the gRPC service.
func (s Service) ListNodes(ctx context.Context, request *apiv1.ListNodesRequest) (*apiv1.ListNodesResponse, error) {
	query, err := nodequery.Parse(request.GetQuery())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	size := store.PageSize(request.GetPageSize())
	batch := size
	if request.GetQuery() != "" {
		batch = store.PageSize(0)
	}
	response := &apiv1.ListNodesResponse{}
	for after, more := request.GetPageToken(), true; more; {
		nodes, err := store.Select(ctx, s.store.Reader, s.scanNode,
			selectNodes+`WHERE `+OfTeam+` AND name > $2 AND ($3 OR revoked_at IS NULL) ORDER BY name LIMIT $4`,
			authz.TeamOf(ctx), after, request.GetIncludeRevoked(), batch)
		if err != nil {
			return nil, err
		}
		candidates, err := s.match(ctx, query, nodes)
		if err != nil {
			return nil, err
		}
		for i, node := range nodes {
			after = node.Name
			if candidates[i].verdict == nodequery.Holds {
				response.Nodes = append(response.Nodes, node.proto())
			}
			if len(response.GetNodes()) == size {
				response.NextPageToken = after
				return response, nil
			}
		}
		more = len(nodes) == batch
	}
	return response, nil
}

// searchable is what a query sees of the node.
func (n Node) searchable() nodequery.Node {
	state := nodequery.Disconnected
	if !n.revoked.IsZero() {
		state = nodequery.Revoked
	} else if n.Connected {
		state = nodequery.Connected
	}
	states := []string{state}
	if n.Hold != nil {
		states = append(states, nodequery.Held)
	}
	return nodequery.Node{Name: n.Name, Address: n.Address, Groups: n.Groups, Labels: n.Labels, States: states}
}

// candidate is a node, and what is known so far of whether the query holds for it.
type candidate struct {
	nodequery.Node
	verdict nodequery.Verdict
}

func (c *candidate) isSettled() bool { return c.verdict != nodequery.NeedsFacts }

// match judges nodes, and reads no more of each one's facts than it must.
func (f *Fleet) match(ctx context.Context, query nodequery.Query, nodes []Node) ([]*candidate, error) {
	candidates := make([]*candidate, len(nodes))
	for i, node := range nodes {
		seen := node.searchable()
		candidates[i] = &candidate{Node: seen, verdict: query.Screen(seen, nil)}
	}
	err := f.readFacts(ctx, "node_briefs", candidates, func(c *candidate, brief []byte) {
		c.verdict = query.Screen(c.Node, brief)
	})
	if err != nil {
		return nil, err
	}
	settle := func(c *candidate, facts []byte) {
		c.verdict = nodequery.Fails
		if query.Matches(c.Node, facts) {
			c.verdict = nodequery.Holds
		}
	}
	err = f.readFacts(ctx, "node_facts", candidates, settle)
	for _, c := range candidates {
		if !c.isSettled() { // It has no facts.
			settle(c, nil)
		}
	}
	return candidates, err
}

// readFacts calls judge for each candidate that is not settled and has a row in a table.
// It reads only masked facts, so that no query can guess at a secret.
func (f *Fleet) readFacts(
	ctx context.Context, table string, candidates []*candidate, judge func(*candidate, []byte),
) error {
	open := slices.DeleteFunc(slices.Clone(candidates), (*candidate).isSettled)
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(factReaders)
	for batch := range slices.Chunk(open, factsAtOnce) {
		readers.Go(func() error { return f.readBatch(ctx, table, batch, judge) })
	}
	return readers.Wait()
}

func (f *Fleet) readBatch(
	ctx context.Context, table string, candidates []*candidate, judge func(*candidate, []byte),
) error {
	filter := &store.Filter{}
	byName := make(map[string]*candidate, len(candidates))
	places := make([]string, len(candidates))
	for i, c := range candidates {
		byName[c.Name] = c
		places[i] = filter.Parameter(c.Name)
	}
	filter.Add(`name IN (` + strings.Join(places, ", ") + `)`)
	statement := `SELECT name, facts FROM ` + table + ` ` + filter.Where()
	rows, err := f.store.Reader.QueryContext(ctx, statement, filter.Arguments()...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		var facts sql.RawBytes
		if err := rows.Scan(&name, &facts); err != nil {
			return err
		}
		judge(byName[name], facts)
	}
	return rows.Err()
}
