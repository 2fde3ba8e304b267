// Command shop stands in for the service on each node of the example. It reads
// their configuration files, and reports an error ratio for each to Prometheus:
// a node whose pool of connections is too small fails much of its traffic.
//
//	shop ADDRESS DIR
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const connectionsNeeded = 10

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: shop ADDRESS DIR")
	}
	serve := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		nodes, _ := os.ReadDir(os.Args[2])
		for _, node := range nodes {
			var config struct{ Connections float64 }
			if text, err := os.ReadFile(filepath.Join(os.Args[2], node.Name(), "shop.json")); err == nil && json.Unmarshal(text, &config) == nil {
				fmt.Fprintf(w, "shop_error_ratio{node=%q} %g\n", node.Name(), max(0.001, 1-config.Connections/connectionsNeeded))
			}
		}
	}
	server := &http.Server{Addr: os.Args[1], Handler: http.HandlerFunc(serve), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
