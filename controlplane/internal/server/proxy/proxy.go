// Package proxy learns who a visitor is from the proxies that the server has been told to trust.
package proxy

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// Trusted lists the networks of those proxies.
type Trusted []netip.Prefix

// Parse reads addresses and networks.
func Parse(texts []string) (Trusted, error) {
	var trusted Trusted
	for _, text := range texts {
		network, err := netip.ParsePrefix(text)
		if ip, ipErr := netip.ParseAddr(text); ipErr == nil {
			network, err = ip.Unmap().Prefix(ip.Unmap().BitLen())
		}
		switch {
		case err != nil || network.Addr().Is4In6():
			return nil, fmt.Errorf("%.60q is not an IP address, or a network such as 10.0.0.0/24", text)
		case network.Bits() == 0:
			return nil, fmt.Errorf("%s would let anybody claim any address; name the proxies' own network", text)
		}
		trusted = append(trusted, network)
	}
	return trusted, nil
}

// Has reports whether an address, with or without its port, is a proxy's.
func (t Trusted) Has(address string) bool {
	ip := ipOf(address)
	return slices.ContainsFunc(t, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// ipOf returns the zero address for what is none.
func ipOf(address string) netip.Addr {
	address = strings.TrimSpace(address)
	ip, _ := netip.ParseAddr(strings.Trim(address, "[]"))
	if withPort, err := netip.ParseAddrPort(address); err == nil {
		ip = withPort.Addr()
	}
	return ip.Unmap().WithZone("")
}

// client walks X-Forwarded-For from its end, where each proxy has added whom it heard from.
// What stands before the first stranger is that stranger's own word.
func (t Trusted) client(peer string, header http.Header) netip.Addr {
	client := ipOf(peer)
	for _, hop := range slices.Backward(strings.Split(strings.Join(header.Values("X-Forwarded-For"), ","), ",")) {
		if !t.Has(client.String()) || !ipOf(hop).IsValid() {
			break
		}
		client = ipOf(hop)
	}
	return client
}

// outermost returns what the proxy that is nearest to the visitor has said.
func outermost(header http.Header, name string) string {
	first, _, _ := strings.Cut(header.Get(name), ",")
	return strings.TrimSpace(first)
}

// Handler shows next each request of a trusted proxy as the visitor made it. PublicURL is https://HOST[:PORT].
func (t Trusted) Handler(publicURL string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !t.Has(r.RemoteAddr) {
			next.ServeHTTP(w, r)
			return
		}
		// A browser would keep no session there, and a form would carry its password in the clear.
		if strings.EqualFold(outermost(r.Header, "X-Forwarded-Proto"), "http") {
			refusePlain(w, r, publicURL)
			return
		}
		r = r.WithContext(r.Context())
		r.RemoteAddr = netip.AddrPortFrom(t.client(r.RemoteAddr, r.Header), 0).String()
		if host := outermost(r.Header, "X-Forwarded-Host"); host != "" {
			r.Host = host
		}
		// Many proxies pass on no name, or one without its port.
		if r.Header.Get("Origin") == publicURL {
			r.Host = strings.TrimPrefix(publicURL, "https://")
		}
		next.ServeHTTP(w, r)
	})
}

func refusePlain(w http.ResponseWriter, r *http.Request, publicURL string) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		http.Redirect(w, r, publicURL+"/"+strings.TrimPrefix(r.URL.RequestURI(), "/"), http.StatusTemporaryRedirect)
		return
	}
	http.Error(w, "this request reached the proxy without TLS; send it to "+publicURL, http.StatusForbidden)
}
