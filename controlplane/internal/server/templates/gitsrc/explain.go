package gitsrc

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// What git, curl and OpenSSH say in the C locale, and what forges add.
var (
	noSuchRef    = regexp.MustCompile(`couldn't find remote ref|not our ref|unadvertised object`)
	askedToLogIn = regexp.MustCompile(`could not read (?:Username|Password) for '([^']*)'`)
	loginRefused = regexp.MustCompile(`Authentication failed|returned error: 40[13]|Permission denied \(`)
	noRepository = regexp.MustCompile(
		`(?i)does not appear to be a git repository|repository ('.*' )?not found|could not be found|not exported`)
	unreachable = regexp.MustCompile(
		`Could not resolve host|Failed to connect|Connection refused|Connection timed out|No route to host`)
	untrusted = regexp.MustCompile(`certificate verification failed|SSL certificate problem|certificate subject name`)
)

func noRef(ref string) string {
	return fmt.Sprintf("the repository has no branch, tag or commit called %s", ref)
}

// explain names the cause behind git's words, where it is a known one.
func (s Source) explain(said string) string {
	credential := s.Credential.GetName()
	asked := askedToLogIn.FindStringSubmatch(said)
	switch {
	case noSuchRef.MatchString(said) && s.Ref == "":
		return "the repository is empty, or its default branch is gone; push to it, or name a branch"
	case noSuchRef.MatchString(said):
		return noRef(s.Ref)
	case strings.Contains(said, "IDENTIFICATION HAS CHANGED"):
		return "the host's key is not the one that is known; if it was replaced, update the credential's known hosts"
	case strings.Contains(said, "Host key verification failed"):
		return "the host's key is not known; add it to the known hosts of the project's credential, " +
			"as ssh-keyscan prints it"
	case asked != nil && s.Credential != nil:
		return s.movedAway(asked[1])
	case (asked != nil || loginRefused.MatchString(said)) && s.Credential == nil:
		return "the repository is private, or does not exist; give the project a credential of the kind " + s.takes()
	case loginRefused.MatchString(said):
		return fmt.Sprintf("the host refused the credential %s; check its secret and user, and that it may read "+
			"the repository", credential)
	case noRepository.MatchString(said) && IsLocal(s.Address):
		return fmt.Sprintf("there is no git repository at %s on the server", s.Address)
	case noRepository.MatchString(said):
		return fmt.Sprintf("there is no repository at %s, or none that the project may read", s.Address)
	case untrusted.MatchString(said):
		return "the host's certificate is not trusted; the server must have its authority among the system's, " +
			"or in GIT_SSL_CAINFO: " + oneLine(said)
	case unreachable.MatchString(said):
		return "the host cannot be reached from the server: " + oneLine(said)
	}
	return "git says: " + oneLine(said)
}

func (s Source) takes() string {
	if IsHTTP(s.Address) {
		return "git_token"
	}
	return "ssh_key"
}

// oneLine drops the advice that git adds to every failure of ssh, and the carriage returns that ssh writes.
func oneLine(said string) string {
	said, _, _ = strings.Cut(said, "fatal: Could not read from remote repository")
	lines := strings.FieldsFunc(said, func(r rune) bool { return r == '\r' || r == '\n' })
	for i, line := range lines {
		lines[i] = strings.TrimSpace(strings.TrimPrefix(line, "fatal:"))
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) == 0 {
		return "the connection was closed"
	}
	return strings.Join(lines, "; ")
}
