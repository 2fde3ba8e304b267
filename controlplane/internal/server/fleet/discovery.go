package fleet

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
)

// nodeExporterPort is where most fleets serve their metrics.
const nodeExporterPort = "9100"

type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// ServeTargets lists the caller's nodes for Prometheus's HTTP service
// discovery. Those that are disconnected stay listed, so that they show as down.
func (f *Fleet) ServeTargets(w http.ResponseWriter, r *http.Request) {
	port := cmp.Or(r.URL.Query().Get("port"), nodeExporterPort)
	group := r.URL.Query().Get("group")
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		http.Error(w, "port must be a number from 1 to 65535", http.StatusBadRequest)
		return
	}
	nodes, err := f.Nodes(r.Context(), authz.TeamOf(r.Context()))
	if err != nil {
		f.log.Error("the nodes could not be listed", "error", err)
		http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		return
	}
	targets := []targetGroup{}
	for _, node := range nodes {
		if group != "" && !slices.Contains(node.Groups, group) {
			continue
		}
		labels := map[string]string{
			"node":                    node.Name,
			"__meta_muster_groups":    "," + strings.Join(node.Groups, ",") + ",",
			"__meta_muster_platform":  node.Platform,
			"__meta_muster_connected": strconv.FormatBool(node.Connected),
			"__meta_muster_held":      strconv.FormatBool(node.Hold != nil),
		}
		for name, text := range node.Labels {
			labels["__meta_muster_label_"+name] = text
		}
		targets = append(targets, targetGroup{[]string{net.JoinHostPort(node.Address, port)}, labels})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(targets) // It fails only if the client has gone.
}
