package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	"github.com/musterfleet/muster/controlplane/internal/server/console"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (s *Server) checkWeb(context.Context) error {
	public, err := url.Parse(s.URL())
	switch {
	case s.PublicURL != "" && (err != nil || public.Host == "" || s.URL() != "https://"+public.Host):
		return errors.New("--public-url must be https://HOST or https://HOST:PORT, with no path")
	case (s.WebCertificate == "") != (s.WebKey == ""):
		return errors.New("--web-cert and --web-key go together")
	}
	return s.OIDC.Check()
}

// URL is where people reach the console.
func (s *Server) URL() string {
	if s.PublicURL != "" || s.port == nil {
		return strings.TrimSuffix(s.PublicURL, "/")
	}
	host, port, _ := net.SplitHostPort(s.Address())
	if net.ParseIP(host).IsUnspecified() {
		hostname, _ := os.Hostname()
		host = cmp.Or(append(s.Names[:len(s.Names):len(s.Names)], hostname, "localhost")...)
	}
	return "https://" + net.JoinHostPort(host, port)
}

func (s *Server) publicHost() string {
	public, err := url.Parse(s.PublicURL)
	if err != nil {
		return ""
	}
	return public.Hostname()
}

// readWebCertificate is repeated, so that a renewed certificate needs no restart.
func (s *Server) readWebCertificate() error {
	if s.WebCertificate == "" {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(s.WebCertificate, s.WebKey)
	if err != nil {
		return fmt.Errorf("--web-cert and --web-key: %w", err)
	}
	s.port.webCertificate.Store(&certificate)
	return nil
}

// API calls the server from within, in the name of the context's caller.
func (s *Server) API() grpc.ClientConnInterface { return s.grpc.local }

func (s *Server) addConsole(ctx context.Context) error {
	service, err := templates.New(ctx, s.Trail, s.Manager, s.URL(), s.Log, s.Metrics)
	if err != nil {
		return err
	}
	accounts := accounts.New(s.Trail, s.Metrics)
	apiv1.RegisterLibraryServiceServer(s.grpc, service)
	apiv1.RegisterUserServiceServer(s.grpc, accounts)
	s.workers = append(s.workers, service.Run)
	s.web.HandleFunc(templates.HookRoute, service.ServeHook)
	s.web.HandleFunc(templates.TeamHookRoute, service.ServeHook)
	return console.Register(s.web, console.Config{
		API:      s.API(),
		Guard:    s.guard,
		Accounts: accounts,
		OIDC:     s.OIDC,
		Upload:   s.Manager.Upload,
		URL:      s.URL(),
		Log:      s.Log,
	})
}
