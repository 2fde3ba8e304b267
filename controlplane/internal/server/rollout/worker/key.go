package worker

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport/sshagent"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// serveKey offers the key of --private-key to ssh from memory.
func (w *worker) serveKey(r *runner.Request) error {
	key := w.assignment.GetOptions().GetLogin().GetPrivateKey()
	if len(key) == 0 {
		return nil
	}
	if err := sshagent.Check(string(key)); err != nil { // A rollout to enrolled nodes does without it.
		r.Sink.Emit(event.Message{Level: event.Warning, Text: w.secrets.Textf("the private key is not used: %s", err)})
		return nil
	}
	w.secrets.Add(string(key))
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return err
	}
	// Given the public half, ssh asks the agent for this key even under IdentitiesOnly.
	r.Login.KeyFile = filepath.Join(os.TempDir(), "key.pub")
	if err := os.WriteFile(r.Login.KeyFile, ssh.MarshalAuthorizedKey(signer.PublicKey()), 0o600); err != nil {
		return err
	}
	socket, _, err := sshagent.Serve(string(key))
	return errors.Join(err, os.Setenv("SSH_AUTH_SOCK", socket))
}
