package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// offers holds what one call lets a node read, and a node can read nothing else.
type offers struct {
	files *project.Files
	list  []offer
}

type offer struct {
	sha256 []byte
	data   []byte
	path   string
}

func (o *offers) pending() bool { return len(o.list) > 0 }

func (o *offers) add(content *action.Content) (*executorv1.Content, error) {
	if content == nil {
		return nil, nil
	}
	data := content.Data
	if content.Path != "" {
		digest, err := o.files.Digest(content.Path)
		if err != nil {
			return nil, err
		}
		if digest.Size > module.ChunkSize {
			return o.addFile(digest), nil
		}
		if data, err = project.ReadRange(content.Path, 0, int(digest.Size)); err != nil {
			return nil, err
		}
	}
	sum := sha256.Sum256(data)
	described := &executorv1.Content{Sha256: sum[:], Size: uint64(len(data))}
	if len(data) <= module.ChunkSize && !content.Cached {
		described.Inline = data
	} else {
		o.list = append(o.list, offer{sha256: sum[:], data: data})
	}
	return described, nil
}

func (o *offers) addFile(digest project.Digest) *executorv1.Content {
	o.list = append(o.list, offer{sha256: digest.SHA256, path: digest.Path})
	return &executorv1.Content{Sha256: digest.SHA256, Size: uint64(digest.Size)}
}

func (o *offers) read(_ context.Context, sha256 []byte, offset int64, length int) ([]byte, error) {
	i := slices.IndexFunc(o.list, func(offered offer) bool { return bytes.Equal(offered.sha256, sha256) })
	switch {
	case i < 0 || offset < 0:
		return nil, errors.New("the call offers no such content")
	case o.list[i].path != "":
		return project.ReadRange(o.list[i].path, offset, length)
	}
	data := o.list[i].data
	data = data[min(offset, int64(len(data))):]
	return data[:min(length, len(data))], nil
}

// secretsIn returns the secrets that occur in a call: the only ones that its node is told.
func (t *turn) secretsIn(call *executorv1.Call, request action.Call) (secrets [][]byte) {
	if t.Secrets.Len() == 0 {
		return nil
	}
	var found []string
	scan := func(text string) { found = append(found, t.Secrets.In(text)...) }
	value.EachScalar(request.Args, scan)
	for _, pair := range call.GetEnvironment() {
		scan(string(pair))
	}
	for _, guard := range call.GetGuards() {
		for _, text := range [][]byte{guard.GetCommand(), guard.GetExists(), guard.GetContains().GetPath(), guard.GetContains().GetPattern()} {
			scan(string(text))
		}
	}
	scan(string(call.GetBecome().GetPassword()))
	if request.Content != nil && request.Content.Path == "" && !request.Content.Cached {
		scan(string(request.Content.Data))
	} else {
		scan(string(call.GetContent().GetInline()))
	}
	slices.Sort(found)
	for _, secret := range slices.Compact(found) {
		secrets = append(secrets, []byte(secret))
	}
	return secrets
}

// hideSplitSecrets prepares for `command`, which splits its line into words and
// returns them: a secret with a space or a quote in it would come back in pieces.
func (t *turn) hideSplitSecrets(entry *catalog.Entry, args *value.Map) {
	if entry.Module != "command" || t.Secrets.Len() == 0 {
		return
	}
	line := args.Text("cmd")
	words, _ := shellquote.Split(line) // If it cannot be split, it is not run.
	for _, secret := range t.Secrets.In(line) {
		if !strings.Contains(line, secret) || slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, secret) }) {
			continue
		}
		pieces, _ := shellquote.Split(secret)
		for _, piece := range append(pieces, strings.FieldsFunc(secret, func(r rune) bool { return strings.ContainsRune(" \t\r\n'\"\\", r) })...) {
			t.Secrets.AddImplicit(piece)
		}
		t.mu.Lock()
		t.detail.wholeCommand = line
		t.mu.Unlock()
	}
}
