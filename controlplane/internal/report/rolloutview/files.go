package rolloutview

import (
	"fmt"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Files is such as "3 files, 1.5 KiB".
func Files(count int, bytes uint64) string {
	if count == 1 {
		return "1 file, " + Size(bytes)
	}
	return fmt.Sprintf("%d files, %s", count, Size(bytes))
}

// Size rounds a number of bytes for people.
func Size(bytes uint64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size := float64(bytes) / 1024
	units := []string{"KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size /= 1024
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}

// DownloadCommand is the one that fetches a rollout's kept files.
func DownloadCommand(r *apiv1.Rollout) string {
	return "muster rollout files " + r.GetId() + " --to DIR"
}
