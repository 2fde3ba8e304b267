//go:build !multiplexed

package server

import "net"

func forBenchmark(sockets net.Listener) net.Listener { return sockets }
