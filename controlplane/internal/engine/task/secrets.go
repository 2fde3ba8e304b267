package task

import (
	"encoding/base64"
	"slices"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// secretsIn returns the secrets that occur in a call: the only ones that its node is told.
func secretsIn(known *mask.Set, call *executorv1.Call, request action.Call) (secrets [][]byte) {
	if known.Len() == 0 {
		return nil
	}
	var found []string
	eachTextOf(call, request, func(text string) { found = append(found, known.In(text)...) })
	slices.Sort(found)
	for _, secret := range slices.Compact(found) {
		known.Sending(secret)
		secrets = append(secrets, []byte(secret))
	}
	return secrets
}

// encodedPEM begins a key or a certificate in base64.
const encodedPEM = "LS0tLS1CRUdJTi"

// shortestEncoded is less than the base64 of any key or token.
const shortestEncoded = 24

// holdsEncodedSecret looks into base64, as a Secret of Kubernetes or a header for basic authentication holds it.
func holdsEncodedSecret(text string) bool {
	parts := func(r rune) bool { return r != '+' && r != '/' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(text, parts) {
		if len(word) < shortestEncoded {
			continue
		}
		decoded, _ := base64.RawStdEncoding.DecodeString(word) // What comes before a fault counts too.
		if plain := string(decoded); strings.Contains(plain, "-----BEGIN") || mask.HasShapedSecret(plain) {
			return true
		}
	}
	return strings.Contains(text, encodedPEM)
}

// holdsUnlistedSecret reports whether a call holds a secret that [secretsIn] does not find: one that is known by its
// shape, or a weak password within a longer word.
func holdsUnlistedSecret(known *mask.Set, call *executorv1.Call, request action.Call) (holds bool) {
	unlisted := func(weak string) bool {
		return !slices.ContainsFunc(call.GetSecrets(), func(listed []byte) bool { return string(listed) == weak })
	}
	eachTextOf(call, request, func(text string) {
		holds = holds || mask.HasShapedSecret(text) || holdsEncodedSecret(text) ||
			slices.ContainsFunc(known.WeakIn(text), unlisted)
	})
	return holds
}

func eachTextOf(call *executorv1.Call, request action.Call, scan func(string)) {
	value.EachScalar(request.Args, scan)
	for _, pair := range call.GetEnvironment() {
		scan(string(pair))
	}
	for _, guard := range call.GetGuards() {
		scan(string(guard.GetCommand()))
		scan(string(guard.GetExists()))
		scan(string(guard.GetContains().GetPath()))
		scan(string(guard.GetContains().GetPattern()))
	}
	// The password of become is left out: this list travels on to the user that the task becomes.
	if request.Content != nil && request.Content.Path == "" && !request.Content.Cached {
		scan(string(request.Content.Data))
	} else {
		scan(string(call.GetContent().GetInline()))
	}
}

// hideSplitSecrets prepares for a module that splits its line into words and
// returns them: a secret with a space or a quote in it would come back in pieces.
func (c *caller) hideSplitSecrets(entry *catalog.Entry, args *value.Map) {
	secrets := c.env.Secrets
	if entry.SplitArgument == "" || secrets.Len() == 0 {
		return
	}
	line := args.Text(entry.SplitArgument)
	words, _ := shellwords.Split(line) // If it cannot be split, it is not run.
	for _, secret := range secrets.In(line) {
		staysWhole := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, secret) })
		if staysWhole || !strings.Contains(line, secret) {
			continue
		}
		pieces, _ := shellwords.Split(secret)
		bare := strings.FieldsFunc(secret, func(r rune) bool { return strings.ContainsRune(" \t\r\n'\"\\", r) })
		for _, piece := range slices.Concat(pieces, bare) {
			secrets.AddImplicit(piece)
		}
		c.notes.mu.Lock()
		c.notes.details.wholeCommand = line
		c.notes.mu.Unlock()
	}
}
