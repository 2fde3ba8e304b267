// Package storedsecrets keeps secrets in the database, encrypted under a key that is kept outside it.
package storedsecrets

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/encryption"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// keyFiles matches the present key, and any that a crash left behind.
const keyFiles = "secrets-*.key"

// IsKey reports whether name could be that of such a file.
func IsKey(name string) bool {
	matches, _ := path.Match(keyFiles, name) // The pattern is sound.
	return matches
}

// Table holds no state of its own, so any number may share a store.
type Table struct{ Store *store.Store }

type secret struct {
	owner, name, keyName string
	sealed               []byte
}

const selectSecrets = `SELECT s.owner, s.name, k.name, s.sealed_value FROM secrets s, secrets_key k `

func scanSecret(row store.Row) (s secret, err error) {
	err = row.Scan(&s.owner, &s.name, &s.keyName, &s.sealed)
	return s, err
}

func (s secret) place() string { return "the secret " + s.name + " of " + s.owner }

// Check fails if there are secrets and their key is missing.
func (s Table) Check(ctx context.Context) error {
	sample, err := store.Select(ctx, s.Store.Reader, scanSecret, selectSecrets+`LIMIT 1`)
	if err == nil && len(sample) > 0 {
		_, err = s.open(ctx, sample)
	}
	return err
}

func (s Table) readKey(ctx context.Context, name string) (*encryption.Key, error) {
	material, err := s.Store.ReadKey(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("%w; the stored secrets need that key, so restore it from a backup", err)
	}
	key, err := encryption.New(material)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; restore it from a backup", s.Store.KeyPath(name), err)
	}
	return key, nil
}

// lock returns the name of the key, which cannot change until the transaction ends.
func lock(ctx context.Context, tx *sql.Tx) (name string, err error) {
	err = tx.QueryRowContext(ctx, `UPDATE secrets_key SET name = name RETURNING name`).Scan(&name)
	return name, err
}

func (s Table) newKey(ctx context.Context, tx *sql.Tx) (name string, err error) {
	name = strings.Replace(keyFiles, "*", strings.ToLower(rand.Text()[:8]), 1)
	material := make([]byte, encryption.KeySize)
	rand.Read(material)
	if err := s.Store.WriteKey(ctx, name, material); err != nil {
		return "", err
	}
	_, err = tx.ExecContext(ctx, `UPDATE secrets_key SET name = $1`, name)
	return name, err
}

// Replace makes values the only secrets of an owner.
func (s Table) Replace(ctx context.Context, tx *sql.Tx, owner string, values map[string]string) error {
	if err := Drop(ctx, tx, owner); err != nil || len(values) == 0 {
		return err
	}
	return s.insert(ctx, tx, owner, values)
}

// Put sets one of an owner's secrets.
func (s Table) Put(ctx context.Context, tx *sql.Tx, owner, name, value string) error {
	if _, err := tx.ExecContext(ctx, `DELETE FROM secrets WHERE owner = $1 AND name = $2`, owner, name); err != nil {
		return err
	}
	return s.insert(ctx, tx, owner, map[string]string{name: value})
}

// Get returns one of an owner's secrets, or nothing.
func (s Table) Get(ctx context.Context, tx *sql.Tx, owner, name string) (string, error) {
	secrets, err := store.Select(ctx, tx, scanSecret, selectSecrets+`WHERE s.owner = $1 AND s.name = $2`, owner, name)
	if err != nil || len(secrets) == 0 {
		return "", err
	}
	plain, err := s.open(ctx, secrets)
	if err != nil {
		return "", err
	}
	return string(plain[0]), nil
}

func (s Table) insert(ctx context.Context, tx *sql.Tx, owner string, values map[string]string) error {
	keyName, err := lock(ctx, tx)
	if err == nil && keyName == "" {
		keyName, err = s.newKey(ctx, tx)
	}
	if err != nil {
		return err
	}
	key, err := s.readKey(ctx, keyName)
	if err != nil {
		return err
	}
	for name, value := range values {
		sealed := key.Seal(secret{owner: owner, name: name}.place(), []byte(value))
		_, err := tx.ExecContext(ctx, `INSERT INTO secrets (owner, name, sealed_value) VALUES ($1, $2, $3)`, owner,
			name, sealed)
		if err != nil {
			return err
		}
	}
	return nil
}

// Drop deletes an owner's secrets. See also [store.Store.Scrub].
func Drop(ctx context.Context, tx *sql.Tx, owner string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM secrets WHERE owner = $1`, owner)
	return err
}

// Read returns an owner's secrets by name.
func (s Table) Read(ctx context.Context, db store.Querier, owner string) (map[string]string, error) {
	for again := true; ; again = false {
		secrets, err := store.Select(ctx, db, scanSecret, selectSecrets+`WHERE s.owner = $1`, owner)
		if err != nil {
			return nil, err
		}
		plain, err := s.open(ctx, secrets)
		if errors.Is(err, fs.ErrNotExist) && again { // The key has just been rotated.
			continue
		}
		values := map[string]string{}
		for i, value := range plain {
			values[secrets[i].name] = string(value)
		}
		return values, err
	}
}

func (s Table) open(ctx context.Context, secrets []secret) (plain [][]byte, err error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	key, err := s.readKey(ctx, secrets[0].keyName)
	if err != nil {
		return nil, err
	}
	for _, one := range secrets {
		value, err := key.Open(one.place(), one.sealed)
		if err != nil {
			return nil, err
		}
		plain = append(plain, value)
	}
	return plain, nil
}

// Rotate encrypts every secret under a new key, and then destroys the old one.
// Record runs in the same transaction. A crash leaves all secrets under one key or the other.
func (s Table) Rotate(ctx context.Context, record func(tx *sql.Tx, count int) error) error {
	err := s.Store.Tx(ctx, func(tx *sql.Tx) error {
		count, err := s.reseal(ctx, tx)
		if err != nil {
			return err
		}
		return record(tx, count)
	})
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	_, err = s.Store.Scrub(ctx) // What a reader keeps it from erasing is of no use without its key.
	return errors.Join(err, s.Store.Tx(ctx, func(tx *sql.Tx) error { return s.removeOldKeys(ctx, tx) }))
}

func (s Table) reseal(ctx context.Context, tx *sql.Tx) (count int, err error) {
	if _, err := lock(ctx, tx); err != nil {
		return 0, err
	}
	secrets, err := store.Select(ctx, tx, scanSecret, selectSecrets)
	if err != nil {
		return 0, err
	}
	plain, err := s.open(ctx, secrets)
	if err != nil {
		return 0, err
	}
	name, err := s.newKey(ctx, tx)
	if err != nil {
		return 0, err
	}
	key, err := s.readKey(ctx, name)
	for i := 0; err == nil && i < len(secrets); i++ {
		one := secrets[i]
		_, err = tx.ExecContext(ctx, `UPDATE secrets SET sealed_value = $3 WHERE owner = $1 AND name = $2`, one.owner,
			one.name, key.Seal(one.place(), plain[i]))
	}
	return len(secrets), err
}

// CatchUp fetches the key that another replica has rotated to, and destroys the old ones.
func (s Table) CatchUp(ctx context.Context) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	return s.Store.Tx(ctx, func(tx *sql.Tx) error { return s.removeOldKeys(ctx, tx) })
}

// removeOldKeys holds the lock, or it could take the new key of another rotation for an old one.
func (s Table) removeOldKeys(ctx context.Context, tx *sql.Tx) error {
	present, err := lock(ctx, tx)
	if err != nil {
		return err
	}
	names, err := fs.Glob(os.DirFS(s.Store.KeyPath("")), keyFiles)
	for _, name := range names {
		if name != present {
			err = errors.Join(err, os.Remove(s.Store.KeyPath(name)))
		}
	}
	return err
}

// OwnerIn tells a team's owner of secrets from those of the same name in other teams, and in none.
func OwnerIn(team, owner string) string {
	if team == "" {
		return owner
	}
	return "team " + team + ": " + owner
}
