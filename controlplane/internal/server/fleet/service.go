package fleet

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// Service is the API that manages nodes.
type Service struct {
	apiv1.UnimplementedNodeServiceServer
	*Fleet
}

func (n Node) proto() *apiv1.Node {
	node := &apiv1.Node{
		Name:                 n.Name,
		Groups:               n.Groups,
		Labels:               n.Labels,
		Connected:            n.Connected,
		Address:              n.Address,
		Platform:             n.Platform,
		EnrolledAt:           n.enrolled.Proto(),
		LastSeenAt:           n.lastSeen.Proto(),
		CertificateExpiresAt: n.certificateExpires.Proto(),
		RevokedAt:            n.revoked.Proto(),
		HoldVersion:          n.Hold.version(),
	}
	if n.Hold != nil {
		node.Hold = &apiv1.Hold{Reason: n.Hold.Reason, By: n.Hold.By, ExpiresAt: store.At(n.Hold.Expires).Proto()}
	}
	return node
}

func (s Service) find(ctx context.Context, db store.Querier, name string) (Node, error) {
	node, err := s.node(ctx, db, authz.TeamOf(ctx), name)
	if errors.Is(err, ErrNotEnrolled) {
		err = status.Errorf(codes.NotFound, "no enrolled node is called %.253q; see `muster node list`", name)
	}
	return node, err
}

// GetNode implements the gRPC service.
func (s Service) GetNode(ctx context.Context, request *apiv1.GetNodeRequest) (*apiv1.GetNodeResponse, error) {
	node, err := s.find(ctx, s.store.Reader, request.GetName())
	if err != nil {
		return nil, err
	}
	facts, err := s.Facts(ctx, node.Name)
	return &apiv1.GetNodeResponse{Node: node.proto(), Facts: value.MapToProto(facts)}, err
}

// errUnchanged keeps an edit that did nothing out of the audit trail.
var errUnchanged = errors.New("nothing has changed")

// change stores what edit makes of a node, and audits it with the detail that edit returns.
func (s Service) change(
	ctx context.Context, name, action string, edit func(*Node) (detail string, err error),
) (*apiv1.Node, error) {
	var node Node
	err := s.store.Tx(ctx, func(tx *sql.Tx) (err error) {
		node, err = s.find(ctx, tx, name)
		if err != nil {
			return err
		}
		owners, err := ownersOf(ctx, tx, name)
		if err != nil {
			return err
		}
		if err := checkHoldIsNotAnothers(node, authz.TeamOf(ctx), owners); err != nil {
			return err
		}
		held := node.Hold
		detail, err := edit(&node)
		if errors.Is(err, errUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		hold := cmp.Or(node.Hold, &Hold{})
		if _, err := tx.ExecContext(
			ctx,
			`
			UPDATE nodes SET node_groups = $2, labels = $3, hold_reason = $4, hold_by = $5, hold_expires_at = $6,
				revoked_at = $7, hold_team = $8 WHERE name = $1`,
			name,
			store.JSON(&node.Groups),
			store.JSON(&node.Labels),
			hold.Reason,
			hold.By,
			store.At(hold.Expires),
			node.revoked,
			hold.team,
		); err != nil {
			return err
		}
		if err := assignNode(ctx, tx, nodepattern.Node{Name: name, Groups: node.Groups, Labels: node.Labels}); err != nil {
			return err
		}
		made := nodeChange{action: action, node: name, detail: detail, owners: owners}
		if node.Hold == nil {
			made.endedHold = held
		}
		return s.recordChange(ctx, tx, made)
	})
	return node.proto(), err
}

// UpdateNode implements the gRPC service.
func (s Service) UpdateNode(ctx context.Context, request *apiv1.UpdateNodeRequest) (*apiv1.UpdateNodeResponse, error) {
	node, err := s.change(ctx, request.GetName(), "node.update", func(n *Node) (string, error) {
		before := *n
		n.Groups = slices.DeleteFunc(slices.Clone(n.Groups),
			func(group string) bool { return slices.Contains(request.GetRemoveGroups(), group) })
		n.Groups = distinct(append(n.Groups, request.GetAddGroups()...))
		labels := map[string]string{}
		maps.Copy(labels, n.Labels)
		for _, name := range request.GetRemoveLabels() {
			delete(labels, name)
		}
		maps.Copy(labels, request.GetSetLabels())
		n.Labels = labels
		changes := traitChanges(before, *n)
		if len(changes) == 0 {
			return "", errUnchanged
		}
		return strings.Join(changes, "; "), checkTraits(n.Groups, n.Labels)
	})
	return &apiv1.UpdateNodeResponse{Node: node}, err
}

// HoldNode implements the gRPC service.
func (s Service) HoldNode(ctx context.Context, request *apiv1.HoldNodeRequest) (*apiv1.HoldNodeResponse, error) {
	node, err := s.change(ctx, request.GetName(), "node.hold", func(n *Node) (string, error) {
		reason := strings.TrimSpace(request.GetReason())
		if reason == "" {
			return "", invalid("a hold needs a reason, for whoever finds the node skipped")
		}
		if err := n.checkHold(request.GetHoldVersion(), "hold it again to replace that hold"); err != nil {
			return "", err
		}
		expires, err := authz.Expiry(s.trail.Now(), request.GetLifetime())
		n.Hold = &Hold{Reason: reason, By: authz.CallerOf(ctx).Name, Expires: expires.Time, team: authz.TeamOf(ctx)}
		return "until " + expires.UTC().
			Format(time.RFC3339) +
			": " + reason, cmp.Or(err, checkText("the reason", reason))
	})
	return &apiv1.HoldNodeResponse{Node: node}, err
}

// ReleaseNode implements the gRPC service.
func (s Service) ReleaseNode(
	ctx context.Context, request *apiv1.ReleaseNodeRequest,
) (*apiv1.ReleaseNodeResponse, error) {
	_, err := s.change(ctx, request.GetName(), "node.release", func(n *Node) (string, error) {
		if n.Hold == nil {
			return "", errUnchanged
		}
		if err := n.checkHold(request.GetHoldVersion(), "release it again to end that hold"); err != nil {
			return "", err
		}
		ended := n.Hold.describe()
		n.Hold = nil
		return "it was " + ended, nil
	})
	return &apiv1.ReleaseNodeResponse{}, err
}

// RevokeNode implements the gRPC service.
func (s Service) RevokeNode(ctx context.Context, request *apiv1.RevokeNodeRequest) (*apiv1.RevokeNodeResponse, error) {
	// A client that hangs up must not leave the node revoked and yet connected.
	ctx = context.WithoutCancel(ctx)
	err := s.revoke(ctx, request.GetName())
	if err == nil && s.Revoked != nil {
		s.Revoked(ctx)
	}
	return &apiv1.RevokeNodeResponse{}, err
}

func (s Service) revoke(ctx context.Context, name string) error {
	s.revoking.Lock()
	defer s.revoking.Unlock()
	defer s.revocations.Add(1)
	_, err := s.change(ctx, name, "node.revoke", func(n *Node) (string, error) {
		n.revoked = store.At(s.trail.Now())
		return "", nil
	})
	if err == nil {
		s.cutOff(name)
	}
	return err
}
