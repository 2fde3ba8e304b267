package facts

import (
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/musterfleet/muster/proto/value"
)

func TestDisksAreIdentified(t *testing.T) {
	p := &probe{root: t.TempDir(), facts: &value.Map{}}
	err := os.CopyFS(p.root, fstest.MapFS{
		"sys/block/sda/device/vpd_pg80":    {Data: []byte("\x00\x80\x00\x08  S3Z9NB")},
		"sys/block/sda/device/sas_address": {Data: []byte("0x5000\n")},
		"proc/partitions":                  {Data: []byte("major minor #blocks name\n\n8 0 100 sda\n")},
		"dev/sda":                          {Data: append(make([]byte, 512), "LABELONE"...)},
		"dev/disk/by-id/wwn-0x5002":        {Data: []byte("../../sda"), Mode: os.ModeSymlink},
	})
	if err != nil {
		t.Fatal(err)
	}
	if !p.hasPhysicalVolume() {
		t.Error("the label of LVM was missed")
	}
	p.disks()
	disk := p.facts.Map("devices").Map("sda")
	if disk.Text("serial") != "S3Z9NB" || disk.Text("wwn") != "0x5002" || disk.Text("sas_address") != "0x5000" {
		t.Errorf("got %s", value.Repr(disk))
	}
}

func TestLoopbackIsLocallyReachable(t *testing.T) {
	routes := localRoutes()
	if runtime.GOOS == "linux" && !slices.Contains(routes, netip.MustParsePrefix("127.0.0.0/8")) {
		t.Errorf("got %v", routes)
	}
}
