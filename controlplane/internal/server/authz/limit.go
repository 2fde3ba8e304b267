package authz

import (
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The limits on refused calls, for each source.
const (
	refusalBurst      = 100
	refusalsPerSecond = 10
	// maxRemembered bounds the sources, and the tokens, that are kept track of.
	maxRemembered = 10_000
)

// HostOf returns the IP address in "host:port".
func HostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// SourceOf returns what limits count an IP address under. An IPv6 host commands a whole /64.
func SourceOf(host string) netip.Prefix {
	ip, _ := netip.ParseAddr(host)
	source, _ := ip.Unmap().Prefix(min(ip.Unmap().BitLen(), 64))
	return source
}

// refusals counts the calls that each source has had refused lately.
type refusals struct {
	now func() time.Time

	mu      sync.Mutex
	sources map[netip.Prefix]*rate.Limiter
	// proven holds the hashes of credentials that were good when last seen. They
	// are exempt, or one stranger could lock out all who share a proxy with it.
	proven map[string]bool
}

func (r *refusals) exhausted(host, credential string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	limiter := r.sources[SourceOf(host)]
	return limiter != nil && limiter.TokensAt(r.now()) < 1 && !r.proven[credential]
}

func (r *refusals) note(credential string, good bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !good {
		delete(r.proven, credential)
		return
	}
	if r.proven == nil || len(r.proven) >= maxRemembered {
		r.proven = map[string]bool{}
	}
	r.proven[credential] = true
}

// add reports whether the source was still within its limit.
func (r *refusals) add(host string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	source := SourceOf(host)
	if r.sources[source] == nil {
		if r.sources == nil || len(r.sources) >= maxRemembered {
			r.sources = map[netip.Prefix]*rate.Limiter{}
		}
		r.sources[source] = rate.NewLimiter(refusalsPerSecond, refusalBurst)
	}
	return r.sources[source].AllowN(r.now(), 1)
}
