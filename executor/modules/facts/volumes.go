package facts

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/proto/value"
)

// logicalVolumes asks the tools of LVM, which only root may.
func (p *probe) logicalVolumes() {
	if _, err := p.node.LookPath("vgs"); err != nil || os.Geteuid() != 0 {
		p.set("lvm", "N/A")
		return
	}
	if !p.hasPhysicalVolume() {
		p.facts.Set("lvm", value.NewMap(3).Set("vgs", &value.Map{}).Set("lvs", &value.Map{}).Set("pvs", &value.Map{}))
		return
	}
	p.facts.Set("lvm", value.NewMap(3).
		Set("vgs", p.lvmTable("vgs", "vg_name,vg_size,vg_free,lv_count,pv_count", "size_g", "free_g", "num_lvs",
			"num_pvs")).
		Set("lvs", p.lvmTable("lvs", "lv_name,lv_size,vg_name", "size_g", "vg")).
		Set("pvs", p.lvmTable("pvs", "pv_name,pv_size,pv_free,vg_name", "size_g", "free_g", "vg")))
}

// hasPhysicalVolume looks for LVM's label, which is in one of a device's first four
// sectors. Many nodes have the tools and no volumes, and the tools are slow to say so.
func (p *probe) hasPhysicalVolume() bool {
	for line := range strings.Lines(p.read("/proc/partitions")) {
		fields := strings.Fields(line)
		if len(fields) != 4 {
			continue
		}
		device, err := os.OpenFile(p.root+"/dev/"+fields[3], os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		start := make([]byte, 4*512)
		_, _ = device.Read(start) // What cannot be read has no label.
		device.Close()
		if bytes.Contains(start, []byte("LABELONE")) {
			return true
		}
	}
	return false
}

// lvmTable maps the first column of a report to the others, under the given names.
func (p *probe) lvmTable(program, columns string, names ...string) *value.Map {
	table := &value.Map{}
	for line := range strings.Lines(p.output(program, "--noheadings", "--nosuffix", "--units", "g", "--separator", "|",
		"--options", columns)) {
		if fields := strings.Split(strings.TrimSpace(line), "|"); len(fields) == len(names)+1 {
			row := &value.Map{}
			for i, name := range names {
				row.Set(name, value.Text(fields[i+1]))
			}
			table.Set(fields[0], row)
		}
	}
	return table
}

var pciAddress = regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// attachment says how the disk in dir is connected, and what identifies it.
func (p *probe) attachment(dir string, links *value.Map) *value.Map {
	const fromKernel = 1 // Ansible gives 0 only on kernels whose /sys/block holds no links.
	found := textMap("host", "").Set("virtual", value.Int(fromKernel)).
		Set("sas_address", textOrNull(p.read(dir+"/device/sas_address"))).
		Set("sas_device_handle", textOrNull(p.read(dir+"/device/sas_device_handle")))
	route, _ := os.Readlink(p.root + dir)
	for _, part := range slices.Backward(strings.Split(route, "/")) {
		if pciAddress.MatchString(part) {
			_, controller, _ := strings.Cut(p.output("lspci", "-D", "-s", part), " ")
			found.Set("host", value.Text(controller))
			break
		}
	}
	// The page of a SCSI disk that holds its serial number starts with a header of four bytes.
	page, _ := os.ReadFile(p.root + dir + "/device/vpd_pg80")
	for _, serial := range []string{
		p.read(dir + "/device/serial"), strings.Trim(string(page[min(4, len(page)):]), " \x00"),
	} {
		if serial != "" {
			found.Set("serial", value.Text(serial))
		}
	}
	ids, _ := links.Map("ids").Get(filepath.Base(dir))
	list, _ := ids.(value.List)
	for _, id := range list {
		if wwn, is := strings.CutPrefix(value.String(id), "wwn-"); is {
			found.Set("wwn", value.Text(wwn))
		}
	}
	return found
}
