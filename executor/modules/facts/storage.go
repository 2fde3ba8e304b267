package facts

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/value"
)

// diskLinks maps a device's name to its names in one directory of /dev/disk.
func (p *probe) diskLinks(kind string) *value.Map {
	links := &value.Map{}
	dir := "/dev/disk/by-" + kind + "/"
	for _, name := range p.list(dir) {
		appendTo(links, p.linkName(dir+name), value.Text(name))
	}
	return links
}

func (p *probe) mounts() {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	uuids := p.diskLinks("uuid")
	mounts := value.List{}
	for line := range strings.Lines(p.read("/proc/mounts")) {
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[2] == "none" ||
			!strings.HasPrefix(fields[0], "/") && !strings.Contains(fields[0], ":/") {
			continue
		}
		device := unescape.Replace(fields[0])
		point := unescape.Replace(fields[1])
		mount := textMap("mount", point, "device", device, "fstype", fields[2], "options", fields[3], "uuid", "N/A").
			Set("dump", number(fields[4])).Set("passno", number(fields[5]))
		if uuid, found := value.Dig(uuids, cmp.Or(p.linkName(device), filepath.Base(device))+".0"); found {
			mount.Set("uuid", uuid)
		}
		var usage unix.Statfs_t
		if unix.Statfs(p.root+point, &usage) == nil {
			size := value.Int(usage.Bsize)
			blocks := value.Int(usage.Blocks)
			available := value.Int(usage.Bavail)
			mount.Set("size_total", size*blocks).Set("size_available", size*available).Set("block_size", size).
				Set("block_total", blocks).Set("block_available", available).Set("block_used", blocks-available).
				Set("inode_total", value.Int(usage.Files)).Set("inode_available", value.Int(usage.Ffree)).
				Set("inode_used", value.Int(usage.Files-usage.Ffree))
		}
		mounts = append(mounts, mount)
	}
	p.facts.Set("mounts", mounts)
}

func (p *probe) disks() {
	masters := &value.Map{}
	links := value.NewMap(4).
		Set("ids", p.diskLinks("id")).
		Set("labels", p.diskLinks("label")).
		Set("masters", masters).
		Set("uuids", p.diskLinks("uuid"))
	names := p.list("/sys/block")
	for _, name := range names {
		for _, member := range p.list("/sys/block/" + name + "/slaves") {
			appendTo(masters, member, value.Text(name))
		}
	}
	devices := value.NewMap(len(names))
	for _, name := range names {
		dir := "/sys/block/" + name
		_, schedulers, _ := strings.Cut(p.read(dir+"/queue/scheduler"), "[")
		scheduler, _, _ := strings.Cut(schedulers, "]")
		sectorSize := p.read(dir + "/queue/logical_block_size")
		partitions := &value.Map{}
		for _, entry := range p.list(dir) {
			if strings.HasPrefix(entry, name) {
				uuid, _ := value.Dig(links, "uuids."+entry+".0")
				partitions.Set(
					entry,
					p.volume(dir+"/"+entry, links).Set("start", value.Text(p.read(dir+"/"+entry+"/start"))).
						Set("sectorsize", number(sectorSize)).Set("uuid", cmp.Or[value.Value](uuid, value.Null{})),
				)
			}
		}
		devices.Set(name, p.volume(dir, links).Set("partitions", partitions).Update(p.attachment(dir, links)).
			Set("vendor", textOrNull(p.read(dir+"/device/vendor"))).
			Set("model", textOrNull(p.read(dir+"/device/model"))).
			Update(textMap("removable", p.read(dir+"/removable"), "rotational", p.read(dir+"/queue/rotational"),
				"sectorsize", sectorSize,
				"scheduler_mode", scheduler, "support_discard", p.read(dir+"/queue/discard_granularity"))),
		)
	}
	p.facts.Set("devices", devices).Set("device_links", links)
}

// volume describes what disks and partitions have in common.
func (p *probe) volume(dir string, links *value.Map) *value.Map {
	own := value.NewMap(links.Len())
	for _, kind := range links.Names() {
		names, _ := links.Map(kind).Get(filepath.Base(dir))
		list, _ := names.(value.List)
		own.Set(kind, list)
	}
	var holders []string
	for _, holder := range p.list(dir + "/holders") {
		holders = append(holders, cmp.Or(p.read("/sys/block/"+holder+"/dm/name"), holder))
	}
	const kernelSector = 512
	sectors := number(p.read(dir + "/size"))
	size := float64(sectors) * kernelSector
	units := []string{"Bytes", "KB", "MB", "GB", "TB", "PB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return textMap("size", fmt.Sprintf("%.2f %s", size, units[0])).Set("sectors", sectors).
		Set("links", own).
		Set("holders", value.Texts(holders))
}

// storageNames are what the node calls itself on storage networks.
func (p *probe) storageNames() {
	var ports []string
	for _, host := range p.list("/sys/class/fc_host") {
		ports = append(ports, strings.TrimPrefix(p.read("/sys/class/fc_host/"+host+"/port_name"), "0x"))
	}
	p.facts.Set("fibre_channel_wwn", value.Texts(ports))
	p.set("iscsi_iqn", settings(p.read("/etc/iscsi/initiatorname.iscsi"), "=")["InitiatorName"])
	p.set("hostnqn", p.read("/etc/nvme/hostnqn"))
}
