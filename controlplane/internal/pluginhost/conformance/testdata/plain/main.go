// Command plain is a plugin made from the manual and the .proto files alone. It
// imports gRPC and generated code, and neither the SDK nor go-plugin.
//
// With PLAIN_FLAW set, it breaks one rule on purpose.
package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/emptypb"

	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
)

func flawed(how string) bool { return os.Getenv("PLAIN_FLAW") == how }

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "muster-module" {
		serveModule()
		return
	}
	if flawed("leaves its group") {
		must(syscall.Setsid())
	}
	if flawed("floods") {
		fmt.Fprint(os.Stderr, strings.Repeat("noise\n", 100_001))
	}
	certificate := selfSigned()
	options := []grpc.ServerOption{grpc.Creds(credentials.NewTLS(onlyMuster(certificate)))}
	if flawed("has no TLS") {
		options = nil
	}
	if !flawed("keeps the usual limit") {
		options = append(options, grpc.MaxRecvMsgSize(256<<20))
	}
	if flawed("serves few streams") {
		options = append(options, grpc.MaxConcurrentStreams(8))
	}
	server := grpc.NewServer(options...)
	pluginv1.RegisterPluginServiceServer(server, plugin{})
	statuses := health.NewServer()
	if !flawed("has no health") {
		statuses.SetServingStatus("plugin", healthv1.HealthCheckResponse_SERVING)
	}
	healthv1.RegisterHealthServer(server, statuses)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "plugin.GRPCController",
		Methods:     []grpc.MethodDesc{{MethodName: "Shutdown", Handler: shutDown}},
	}, nil)

	socket := filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "socket")
	listener := must(net.Listen("unix", socket))
	fmt.Printf("1|1|unix|%s|grpc|%s\n", socket, base64.RawStdEncoding.EncodeToString(certificate.Certificate[0]))
	log.Fatal(server.Serve(listener))
}

func selfSigned() tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().AddDate(0, 0, 1)}
	if flawed("names no host") {
		template.DNSNames = nil
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func onlyMuster(own tls.Certificate) *tls.Config {
	config := &tls.Config{
		Certificates: []tls.Certificate{own},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    x509.NewCertPool(),
	}
	config.ClientCAs.AppendCertsFromPEM([]byte(os.Getenv("PLUGIN_CLIENT_CERT")))
	if flawed("asks for no certificate") {
		config.ClientAuth = tls.NoClientCert
	}
	if flawed("takes any certificate") {
		config.ClientAuth = tls.RequireAnyClientCert
	}
	return config
}

func shutDown(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
	if !flawed("stays after Shutdown") {
		os.Exit(0)
	}
	return &emptypb.Empty{}, nil
}
