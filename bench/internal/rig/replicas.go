package rig

import (
	"errors"
	"os"
	"strconv"
)

// AddReplica starts another server on the same PostgreSQL. Executors that are started from now on take turns at them.
func (r *Rig) AddReplica() error {
	if os.Getenv("MUSTER_DATABASE") == "" {
		return errors.New("replicas need PostgreSQL; set MUSTER_DATABASE to the URL of an empty database")
	}
	replica := newServer(r.Dir + "/replica" + strconv.Itoa(len(r.servers)))
	if err := errors.Join(os.Mkdir(replica.data, 0o700), r.Command("cp", "-rp", r.servers[0].data+"/keys", replica.data).Run()); err != nil {
		return err
	}
	r.servers = append(r.servers, replica)
	return r.startServer(replica)
}
