package facts

import (
	"cmp"
	"runtime"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

const firmwareDirectory = "/sys/devices/virtual/dmi/id/"

func (p *probe) hardware() {
	p.processors()
	p.memory()
	p.firmware()
	p.disks()
	p.logicalVolumes()
	if uptime := p.read("/proc/uptime"); uptime != "" {
		p.facts.Set("uptime_seconds", number(versionPart(uptime, 0)))
	}
}

func (p *probe) processors() {
	var names []string
	var last map[string]string
	count := value.Int(0)
	sockets := map[string]bool{}
	for block := range strings.SplitSeq(p.read("/proc/cpuinfo"), "\n\n") {
		cpu := settings(block, ":")
		if cpu["processor"] == "" {
			continue
		}
		for _, key := range []string{"processor", "vendor_id", "model name", "cpu"} {
			if cpu[key] != "" {
				names = append(names, cpu[key])
			}
		}
		// Where the kernel names no sockets, as on ARM, each processor counts as one.
		sockets[cmp.Or(cpu["physical id"], cpu["processor"])] = true
		count, last = count+1, cpu
	}
	cores := max(1, number(last["cpu cores"]))
	p.facts.Set("processor", value.Texts(names)).Set("processor_count", value.Int(max(1, len(sockets)))).
		Set("processor_cores", cores).Set("processor_threads_per_core", max(1, number(last["siblings"])/cores)).
		Set("processor_vcpus", cmp.Or(count, value.Int(runtime.NumCPU()))).
		Set("processor_nproc", value.Int(runtime.NumCPU()))
	if last["flags"] != "" {
		p.facts.Set("flags", value.Texts(strings.Fields(last["flags"])))
	}
}

func (p *probe) memory() {
	info := settings(p.read("/proc/meminfo"), ":")
	if len(info) == 0 {
		return
	}
	megabytes := func(name string) value.Int { return number(info[name]) / 1024 }
	usage := func(total, free value.Int) *value.Map {
		return value.NewMap(4).Set("free", free).Set("used", total-free)
	}
	total := megabytes("MemTotal")
	free := megabytes("MemFree")
	swap := megabytes("SwapTotal")
	swapFree := megabytes("SwapFree")
	p.facts.Set("memtotal_mb", total).Set("memfree_mb", free).Set("swaptotal_mb", swap).Set("swapfree_mb", swapFree).
		Set("memory_mb", value.NewMap(3).
			Set("real", usage(total, free).Set("total", total)).
			Set("nocache", usage(total, free+megabytes("Cached")+megabytes("Buffers"))).
			Set("swap", usage(swap, swapFree).Set("total", swap).Set("cached", megabytes("SwapCached"))))
}

func (p *probe) firmware() {
	const sameName = `bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor board_version
		chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial product_uuid product_version`
	for name := range strings.FieldsSeq(sameName) {
		p.set(name, cmp.Or(p.read(firmwareDirectory+name), unavailable))
	}
	p.set("system_vendor", cmp.Or(p.read(firmwareDirectory+"sys_vendor"), unavailable))

	// In the order of SMBIOS.
	forms := strings.Split(
		unavailable+",Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,Notebook,"+
			"Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,Main Server Chassis,Expansion Chassis,Sub Chassis,"+
			"Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,Rack Mount Chassis,Sealed-case PC,Multi-system,CompactPCI,AdvancedTCA,"+
			"Blade,Blade Enclosure,Tablet,Convertible,Detachable,IoT Gateway,Embedded PC,Mini PC,Stick PC",
		",",
	)
	p.set("form_factor", "Unknown")
	if form := int(number(p.read(firmwareDirectory + "chassis_type"))); 0 <= form && form < len(forms) {
		p.set("form_factor", forms[form])
	}
}
