// Command shop stands in for the service on each node of the example. It reads
// their configuration files, and reports an error ratio for each to Prometheus:
// a node whose pool of connections is too small fails much of its traffic, and
// one that does not retry fails twice as often as it would.
//
//	shop ADDRESS DIR
package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const connectionsNeeded = 10

type config struct{ Connections, Retries float64 }

// errorRatio differs from node to node, and swings with the load that they share. Here a day lasts a minute.
func errorRatio(node string, c config) float64 {
	own := 1 + float64(crc32.ChecksumIEEE([]byte(node))%4)
	load := 1 + 0.5*math.Sin(2*math.Pi*float64(time.Now().UnixMilli())/60000)
	noise := 0.9 + 0.2*rand.Float64()
	usual := 0.002 * own * load * noise / (1 + c.Retries)
	return max(usual, 1-c.Connections/connectionsNeeded)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: shop ADDRESS DIR")
	}
	serve := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		nodes, _ := os.ReadDir(os.Args[2])
		for _, node := range nodes {
			var c config
			text, err := os.ReadFile(filepath.Join(os.Args[2], node.Name(), "shop.json"))
			if err == nil && json.Unmarshal(text, &c) == nil {
				fmt.Fprintf(w, "shop_error_ratio{node=%q} %g\n", node.Name(), errorRatio(node.Name(), c))
			}
		}
	}
	server := &http.Server{Addr: os.Args[1], Handler: http.HandlerFunc(serve), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
