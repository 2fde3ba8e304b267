// Package sshagent offers keys to ssh from memory, so that they are never written to a file.
package sshagent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Check says what is wrong with a private key, without showing any of it.
func Check(key string) error {
	_, err := parse(key)
	return err
}

func parse(key string) (agent.AddedKey, error) {
	parsed, err := ssh.ParseRawPrivateKey([]byte(key))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return agent.AddedKey{}, errors.New(
			"the key has a passphrase; take it off a copy with `ssh-keygen -p -N '' -f COPY`")
	} else if err != nil {
		return agent.AddedKey{}, errors.New(
			"that is not a private key; give the whole file, from its BEGIN line to its END line")
	}
	return agent.AddedKey{PrivateKey: parsed}, nil
}

// Serve answers on a new socket, for SSH_AUTH_SOCK, until stop is called.
func Serve(keys ...string) (socket string, stop func(), err error) {
	keyring := agent.NewKeyring()
	for _, key := range keys {
		added, err := parse(key)
		if err == nil {
			err = keyring.Add(added)
		}
		if err != nil {
			return "", nil, err
		}
	}
	dir, err := os.MkdirTemp("", "ssh")
	if err != nil {
		return "", nil, err
	}
	socket = filepath.Join(dir, "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return "", nil, errors.Join(
			fmt.Errorf("%w; a socket's path must be short, so shorten --work-dir and TMPDIR", err), os.Remove(dir))
	}
	go func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			go func() {
				defer conn.Close()
				if fromDescendant(conn) {
					_ = agent.ServeAgent(keyring, conn) // It ends when ssh hangs up.
				}
			}()
		}
	}()
	return socket, func() {
		_ = listener.Close()
		_ = os.RemoveAll(dir)
	}, nil
}
