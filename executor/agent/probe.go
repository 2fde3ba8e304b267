package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/enrolment"
)

const probePatience = 20 * time.Second

// TrialFile, in an identity directory, is removed when a server accepts the node. An upgrade waits for that.
const TrialFile = "upgrade.trial"

// FromCommandLine returns the agent that a command line runs, with the command's name first.
func FromCommandLine(args []string) (Agent, error) {
	if len(args) == 0 || args[0] != JoinCommand && args[0] != RunCommand {
		return Agent{}, fmt.Errorf("its command is neither %s nor %s", JoinCommand, RunCommand)
	}
	var c command
	err := c.parse(args)
	return c.Agent, err
}

// Probe succeeds if one of the servers would accept e as this node. The stream that the node has stays as it is.
func (a Agent) Probe(ctx context.Context, e Executor) error {
	id, err := readIdentity(a.Dir)
	if err != nil {
		return err
	}
	if len(a.Servers) == 0 {
		a.Servers = id.Addresses
	}
	a.Log = slog.New(slog.DiscardHandler)
	a.Quiet = defaultQuiet
	for turn := range a.Servers {
		patient, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, enrolment.ProbeHeader, "1"),
			probePatience)
		accepted, ending := a.connect(patient, e, uint32(turn), 0)
		cancel()
		if accepted {
			return nil
		}
		err = errors.Join(err, errors.New(status.Convert(ending).Message()))
	}
	return err
}
