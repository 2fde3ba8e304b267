package transport

import (
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport/sshagent"
)

// keyAgents offers the keys that variables hold to ssh, from memory. The zero value is ready.
type keyAgents struct {
	mu sync.Mutex
	// byKey is keyed by a key and its passphrase.
	byKey map[[2]string]keyAgent
}

// keyAgent serves one key.
type keyAgent struct {
	// socket and publicKey are paths.
	socket, publicKey string
	stop              func()
}

func (k *keyAgents) serve(key, passphrase string) (keyAgent, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if agent, serving := k.byKey[[2]string{key, passphrase}]; serving {
		return agent, nil
	}
	unlocked, public, err := unlock(key, passphrase)
	if err != nil {
		return keyAgent{}, err
	}
	socket, stop, err := sshagent.Serve(unlocked)
	if err != nil {
		return keyAgent{}, err
	}
	agent := keyAgent{socket: socket, publicKey: filepath.Join(filepath.Dir(socket), "key.pub"), stop: stop}
	if err := os.WriteFile(agent.publicKey, ssh.MarshalAuthorizedKey(public), 0o600); err != nil {
		stop()
		return keyAgent{}, err
	}
	if k.byKey == nil {
		k.byKey = map[[2]string]keyAgent{}
	}
	k.byKey[[2]string{key, passphrase}] = agent
	return agent, nil
}

// unlock returns a private key without its passphrase. No error shows any of either.
func unlock(key, passphrase string) (unlocked string, public ssh.PublicKey, err error) {
	private, err := ssh.ParseRawPrivateKey([]byte(key))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		private, err = ssh.ParseRawPrivateKeyWithPassphrase([]byte(key), []byte(passphrase))
		if err != nil {
			return "", nil, errors.New("it has a passphrase; give the right one as ansible_private_key_passphrase")
		}
	}
	if err != nil {
		return "", nil, errors.New("it is not a private key; name a file with ansible_private_key_file")
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return "", nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return "", nil, err
	}
	return string(pem.EncodeToMemory(block)), signer.PublicKey(), nil
}

func (k *keyAgents) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, agent := range k.byKey {
		agent.stop()
	}
	k.byKey = nil
}
