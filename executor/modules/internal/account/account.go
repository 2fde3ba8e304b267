// Package account looks up users and groups: in /etc first, and then through
// getent, which also sees LDAP and SSSD. Nothing is cached, since the task
// before may have made the account.
package account

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/module"
)

// Database is one of the system's lists of accounts.
type Database string

// The databases, under the names that getent knows.
const (
	Users  Database = "passwd"
	Groups Database = "group"
)

// Entry is a user or a group. A group has only a name and an ID.
type Entry struct {
	Name               string
	ID, GroupID        int
	Gecos, Home, Shell string
}

const (
	nameColumn = 0
	idColumn   = 2
)

// ByName finds an account by its name.
func (d Database) ByName(ctx context.Context, node *module.Node, name string) (Entry, bool) {
	return d.find(ctx, node, nameColumn, name)
}

// ByID finds an account by its number.
func (d Database) ByID(ctx context.Context, node *module.Node, id int) (Entry, bool) {
	return d.find(ctx, node, idColumn, strconv.Itoa(id))
}

// Name returns the name of an account, or its number when it has none.
func (d Database) Name(ctx context.Context, node *module.Node, id int) string {
	if entry, found := d.ByID(ctx, node, id); found {
		return entry.Name
	}
	return strconv.Itoa(id)
}

func (d Database) find(ctx context.Context, node *module.Node, column int, key string) (Entry, bool) {
	local, _ := os.ReadFile("/etc/" + string(d)) // A node without the file may still have getent.
	for line := range strings.Lines(string(local)) {
		if !strings.Contains(line, key) {
			continue
		}
		if entry, fields := parse(line); fields != nil && fields[column] == key {
			return entry, true
		}
	}
	if strings.HasPrefix(key, "-") {
		return Entry{}, false
	}
	exit, err := node.Run(ctx, module.Command{Argv: []string{"getent", string(d), key}})
	if err != nil || exit.Code != 0 {
		return Entry{}, false
	}
	// A directory may answer under another spelling of the name, so the key is not compared.
	line, _, _ := strings.Cut(string(exit.Stdout), "\n")
	entry, fields := parse(line)
	return entry, fields != nil
}

func parse(line string) (Entry, []string) {
	fields := strings.Split(strings.TrimSpace(line), ":")
	if len(fields) <= idColumn || strings.HasPrefix(line, "#") {
		return Entry{}, nil
	}
	id, err := strconv.Atoi(fields[idColumn])
	if err != nil {
		return Entry{}, nil
	}
	entry := Entry{Name: fields[nameColumn], ID: id}
	if len(fields) == 7 {
		entry.GroupID, _ = strconv.Atoi(fields[3])
		entry.Gecos = fields[4]
		entry.Home = fields[5]
		entry.Shell = fields[6]
	}
	return entry, fields
}
