package fleet

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

// maxFactsSize bounds what one node can make the server keep.
const maxFactsSize = 1 << 20

// Node is an enrolled node. Its groups and labels come from an admin, never from the node.
type Node struct {
	Name   string
	Groups []string
	Labels map[string]string
	// Hold is nil unless the node is to be kept out of rollouts now.
	Hold      *Hold
	Connected bool
	// Address and Platform are those of its last connection.
	Address, Platform string

	key                                             enrolment.Fingerprint
	joinToken                                       string
	enrolled, lastSeen, certificateExpires, revoked store.Time
}

// Enrolled is when the machine that has the name now joined.
func (n Node) Enrolled() time.Time { return n.enrolled.Time }

// Hold keeps a node out of all rollouts.
type Hold struct {
	Reason, By string
	Expires    time.Time
	// team is empty for a hold that was set on the whole server.
	team string
}

// selectNodes takes the reader's team as $1. That team learns of another's hold only that it lasts, and how long.
const selectNodes = `
	SELECT name, node_groups, labels, address, platform, key_fingerprint, join_token,
		enrolled_at, last_seen_at, certificate_expires_at, revoked_at, hold_expires_at, hold_team,
		CASE WHEN hold_team = '' OR $1 IN ('', hold_team) THEN hold_reason ELSE 'its reason is not shown' END,
		CASE WHEN hold_team = '' OR $1 IN ('', hold_team) THEN hold_by ELSE 'another team' END
	FROM nodes `

func (f *Fleet) scanNode(row store.Row) (Node, error) {
	var n Node
	var hold Hold
	var holdExpires store.Time
	err := row.Scan(&n.Name, store.JSON(&n.Groups), store.JSON(&n.Labels), &n.Address, &n.Platform, &n.key,
		&n.joinToken, &n.enrolled, &n.lastSeen, &n.certificateExpires, &n.revoked,
		&holdExpires, &hold.team, &hold.Reason, &hold.By)
	now := f.trail.Now()
	hold.Expires = holdExpires.Time
	if hold.Expires.After(now) {
		n.Hold = &hold
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.here(n.Name); c != nil {
		n.Connected = true
		n.Address = c.address
		n.Platform = c.platform
		n.lastSeen = store.At(now)
	} else if r := f.onOtherReplica(n.Name); r != nil {
		platform := execstream.Platform{OS: r.Greeting().GetOs(), Arch: r.Greeting().GetArch()}
		n.Connected = true
		n.Address = r.attachment.GetAddress()
		n.Platform = platform.String()
		n.lastSeen = store.At(now)
	}
	return n, err
}

// Nodes returns those of a team's nodes that are not revoked, in order of name. The empty team has all.
func (f *Fleet) Nodes(ctx context.Context, team string) ([]Node, error) {
	return store.Select(ctx, f.store.Reader, f.scanNode,
		selectNodes+`WHERE `+OfTeam+` AND revoked_at IS NULL ORDER BY name`, team)
}

// Held returns those of a team's nodes that have a hold now.
func (f *Fleet) Held(ctx context.Context, team string) ([]Node, error) {
	nodes, err := store.Select(ctx, f.store.Reader, f.scanNode,
		selectNodes+`WHERE `+OfTeam+` AND revoked_at IS NULL AND hold_expires_at > $2`, team, store.At(f.trail.Now()))
	return slices.DeleteFunc(nodes, func(n Node) bool { return n.Hold == nil }), err // One may have expired meanwhile.
}

// Roster returns what an inventory needs of [Fleet.Nodes].
func (f *Fleet) Roster(ctx context.Context, team string) ([]*journalv1.RosterNode, error) {
	return store.Select(ctx, f.store.Reader, func(row store.Row) (*journalv1.RosterNode, error) {
		n := &journalv1.RosterNode{}
		return n, row.Scan(&n.Name, store.JSON(&n.Groups), store.JSON(&n.Labels))
	}, `SELECT name, node_groups, labels FROM nodes WHERE `+OfTeam+` AND revoked_at IS NULL ORDER BY name`, team)
}

// Node returns one node, or [ErrNotEnrolled].
func (f *Fleet) Node(ctx context.Context, name string) (Node, error) {
	return f.node(ctx, f.store.Reader, "", name)
}

// TeamNode is [Fleet.Node] as a team may see it.
func (f *Fleet) TeamNode(ctx context.Context, team, name string) (Node, error) {
	return f.node(ctx, f.store.Reader, team, name)
}

func (f *Fleet) node(ctx context.Context, db store.Querier, team, name string) (Node, error) {
	const query = selectNodes + `WHERE ` + OfTeam + ` AND name = $2 AND revoked_at IS NULL`
	node, err := f.scanNode(db.QueryRowContext(ctx, query, team, name))
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotEnrolled
	}
	return node, err
}

// Facts returns a node's last facts as people may see them. They are masked, and so never to be used as data.
func (f *Fleet) Facts(ctx context.Context, name string) (*value.Map, error) {
	var stored []byte
	err := f.store.Reader.QueryRowContext(ctx, `SELECT facts FROM node_facts WHERE name = $1`, name).Scan(&stored)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	var facts valuev1.Map
	err = proto.Unmarshal(stored, &facts)
	return value.MapFromProto(&facts), err
}

// SealedFacts returns a node's last facts as [Fleet.SaveFacts] was given them, or nothing.
func (f *Fleet) SealedFacts(ctx context.Context, name string) (sealed []byte, err error) {
	err = f.store.Reader.QueryRowContext(ctx, `SELECT sealed_facts FROM node_facts WHERE name = $1`, name).Scan(&sealed)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return sealed, err
}

// StoredFacts are those of one node: a map that is masked because viewers read it, and the real ones, encrypted.
type StoredFacts struct {
	Shown  mask.Value
	Sealed []byte
}

// SaveFacts replaces the last facts of nodes, in one transaction. Names that are not enrolled are passed
// over, as are facts of more than 1 MiB.
func (f *Fleet) SaveFacts(ctx context.Context, byNode map[string]StoredFacts) error {
	return f.store.Tx(ctx, func(tx *sql.Tx) error {
		for name, facts := range byNode {
			stored, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, value.ToProto(facts.Shown.Get()).GetMap())
			if err != nil {
				return err
			}
			if max(len(stored), len(facts.Sealed)) > maxFactsSize {
				f.log.Warn("a node's facts are too large to keep", "node", name, "bytes", len(stored), "limit",
					maxFactsSize)
				continue
			}
			_, err = tx.ExecContext(ctx, `
				INSERT INTO node_facts (name, facts, sealed_facts) SELECT name, $2, $3 FROM nodes WHERE name = $1
				AND revoked_at IS NULL
				ON CONFLICT (name) DO UPDATE SET facts = excluded.facts, sealed_facts = excluded.sealed_facts`, name,
				stored, facts.Sealed)
			if err != nil {
				return err
			}
			if err := saveBrief(ctx, tx, name, stored); err != nil {
				return err
			}
		}
		return nil
	})
}
