package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"
	_ "modernc.org/sqlite"

	"github.com/musterfleet/muster/bench/internal/rig"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

const racks, kernels = 100, 50

func kernel(node int) string  { return fmt.Sprintf("6.1.0-%d-amd64", node%kernels) }
func address(node int) string { return fmt.Sprintf("10.%d.%d.%d", 100+node>>16, node>>8&255, node&255) }

// populate lets one real node gather its facts, and puts altered copies of that node in its place.
// It returns the size of a copy's facts.
func populate(ctx context.Context, r *rig.Rig, nodes, factBytes int) (size int, err error) {
	if err := gather(r); err != nil {
		return 0, err
	}
	r.KillServer()
	db, err := sql.Open("sqlite", r.Dir+"/data/muster.db")
	if err != nil {
		return 0, err
	}
	size, err = copyNode(ctx, db, nodes, factBytes)
	if err := errors.Join(err, db.Close()); err != nil {
		return 0, err
	}
	return size, r.StartServer()
}

func gather(r *rig.Rig) error {
	if err := os.WriteFile(r.Dir+"/project/facts.yml", []byte("- {hosts: all, tasks: []}\n"), 0o644); err != nil {
		return err
	}
	if err := r.StartExecutors("web", "model", 1); err != nil {
		return err
	}
	if err := r.AwaitConnected(1); err != nil {
		return err
	}
	_, err := r.Muster("rollout", "start", "facts.yml", "--follow")
	return errors.Join(err, r.Executors[0].Process.Kill())
}

// modelFacts adds network interfaces to the real facts, as a host of containers has, until they are large enough.
func modelFacts(ctx context.Context, db *sql.DB, factBytes int) (*value.Map, error) {
	var stored []byte
	if err := db.QueryRowContext(ctx, `SELECT facts FROM node_facts`).Scan(&stored); err != nil {
		return nil, err
	}
	var decoded valuev1.Map
	if err := proto.Unmarshal(stored, &decoded); err != nil {
		return nil, err
	}
	facts := value.MapFromProto(&decoded)
	loopback, found := facts.Get("ansible_lo")
	if !found {
		return nil, errors.New("the node gathered no facts of its loopback interface")
	}
	facts.Set("services", services())
	for i := 0; proto.Size(value.MapToProto(facts)) < factBytes; i++ {
		facts.Set(fmt.Sprint("ansible_veth", i), loopback)
	}
	return facts, nil
}

// services is a fact that is too large for a brief.
func services() *value.Map {
	const count = 100
	all := value.NewMap(count)
	for i := range count {
		all.Set(fmt.Sprint("unit", i), value.NewMap(1).Set("state", value.Text("running")))
	}
	return all
}

func copyNode(ctx context.Context, db *sql.DB, nodes, factBytes int) (size int, err error) {
	facts, err := modelFacts(ctx, db, factBytes)
	if err != nil {
		return 0, err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	route := value.NewMap(1)
	if gathered, _ := facts.Get("ansible_default_ipv4"); gathered != nil && gathered.Kind() == value.KindMap {
		route = gathered.(*value.Map)
	}
	for node := range nodes {
		name := fmt.Sprintf("web-%06d", node)
		facts.Set("ansible_kernel", value.Text(kernel(node)))
		facts.Set("ansible_default_ipv4", route.Set("address", value.Text(address(node))))
		encoded, encodeErr := proto.Marshal(value.MapToProto(facts))
		size = len(encoded)
		_, nodeErr := tx.ExecContext(ctx, `
			INSERT INTO nodes (name, key_fingerprint, join_token, node_groups, labels, enrolled_at, certificate_expires_at)
			SELECT $1, key_fingerprint, join_token, node_groups, $2, enrolled_at, certificate_expires_at
			FROM nodes WHERE name = 'model0'`, name, fmt.Sprintf(`{"rack": "r%d"}`, node%racks))
		// A search never opens the encrypted copy, so that needs only its size.
		_, factsErr := tx.ExecContext(ctx, `INSERT INTO node_facts (name, facts, sealed_facts) VALUES ($1, $2, $2)`,
			name, encoded)
		if err := errors.Join(encodeErr, nodeErr, factsErr); err != nil {
			return 0, err
		}
	}
	if _, err := tx.ExecContext(ctx, `UPDATE nodes SET revoked_at = 1 WHERE name = 'model0'`); err != nil {
		return 0, err
	}
	return size, tx.Commit()
}
