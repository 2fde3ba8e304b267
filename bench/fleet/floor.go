package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"math/big"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/musterfleet/muster/bench/internal/rig"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// seedVariable hands the run's throwaway key to the processes that answer.
const seedVariable = "BENCH_ECHO_SEED"

// mutualTLS gives both ends the one certificate that a seed stands for.
func mutualTLS(seed []byte) (credentials.TransportCredentials, error) {
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter:     time.Unix(1<<34, 0),
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(parsed)
	return credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{
			{Certificate: [][]byte{encoded}, PrivateKey: key},
		},
		MinVersion: tls.VersionTLS13,
		RootCAs:    trusted,
		ClientCAs:  trusted,
		ClientAuth: tls.RequireAndVerifyClientCert,
	}), nil
}

type caller struct {
	executorv1.UnimplementedAgentServiceServer
	streams chan executorv1.AgentService_AttachServer
}

func (c caller) Attach(stream executorv1.AgentService_AttachServer) error {
	c.streams <- stream
	<-stream.Context().Done()
	return nil
}

// echoRate is how many round trips a second the fleet's transport carries by itself, in as many lock steps as the
// rollout has.
func echoRate(ctx context.Context, nodes int) (float64, error) {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // It never fails.
	secured, credentialsErr := mutualTLS(seed)
	self, selfErr := os.Executable()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(credentialsErr, selfErr, err); err != nil {
		return 0, err
	}
	server := grpc.NewServer(grpc.Creds(secured), grpc.StaticStreamWindowSize(execstream.WindowSize),
		grpc.StaticConnWindowSize(execstream.WindowSize), grpc.ReadBufferSize(0), grpc.WriteBufferSize(8<<10))
	defer server.Stop()
	service := caller{streams: make(chan executorv1.AgentService_AttachServer, nodes)}
	executorv1.RegisterAgentServiceServer(server, service)
	go func() { _ = server.Serve(listener) }()

	ctx, stop := context.WithCancel(ctx)
	children, ctx := errgroup.WithContext(ctx)
	defer children.Wait() //nolint:errcheck // They are killed.
	defer stop()
	for first := 0; first < nodes; first += perProcess {
		child := exec.CommandContext(ctx, self, "-echo-to", listener.Addr().String(), "-nodes",
			strconv.Itoa(min(perProcess, nodes-first)))
		child.Env = append(child.Environ(), seedVariable+"="+hex.EncodeToString(seed))
		child.Stderr = os.Stderr
		children.Go(child.Run)
	}
	streams := make([]executorv1.AgentService_AttachServer, nodes)
	for i := range streams {
		select {
		case streams[i] = <-service.streams:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	return callAll(streams)
}

func callAll(streams []executorv1.AgentService_AttachServer) (float64, error) {
	frame := &executorv1.ServerFrame{Frame: &executorv1.ServerFrame_Control{Control: &executorv1.ControlFrame{
		Frame: &executorv1.ControlFrame_Call{Call: &executorv1.Call{Id: strings.Repeat("x", 100)}},
	}}}
	began := time.Now()
	for range rig.Tasks {
		var step errgroup.Group
		for _, stream := range streams {
			step.Go(func() error {
				err := stream.Send(frame)
				if err == nil {
					_, err = stream.Recv()
				}
				return err
			})
		}
		if err := step.Wait(); err != nil {
			return 0, err
		}
	}
	return float64(rig.Tasks*len(streams)) / time.Since(began).Seconds(), nil
}

// answerEchoes is a process full of nodes that do nothing but answer.
func answerEchoes(ctx context.Context, address string, nodes int) error {
	seed, err := hex.DecodeString(os.Getenv(seedVariable))
	if err != nil {
		return err
	}
	secured, err := mutualTLS(seed)
	if err != nil {
		return err
	}
	all, ctx := errgroup.WithContext(ctx)
	for range nodes {
		channel, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(secured),
			grpc.WithReadBufferSize(0), grpc.WithDisableRetry(), grpc.WithStaticStreamWindowSize(execstream.WindowSize),
			grpc.WithStaticConnWindowSize(execstream.WindowSize))
		if err != nil {
			return err
		}
		stream, err := executorv1.NewAgentServiceClient(channel).Attach(ctx)
		if err != nil {
			return err
		}
		all.Go(func() error { return answer(stream) })
	}
	return all.Wait()
}

func answer(stream executorv1.AgentService_AttachClient) error {
	for {
		frame, err := stream.Recv()
		if err == nil {
			result := &executorv1.Result{CallId: frame.GetControl().GetCall().GetId()}
			err = stream.Send(&executorv1.AgentFrame{
				Node: &executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Result{Result: result}},
			})
		}
		if err != nil {
			return err
		}
	}
}
