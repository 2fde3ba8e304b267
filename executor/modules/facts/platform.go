package facts

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/internal/discovery"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type kernel struct{ system, node, release, version, machine string }

func uname() kernel {
	var u unix.Utsname
	_ = unix.Uname(&u) // It fails only on a bad pointer.
	text := unix.ByteSliceToString
	return kernel{text(u.Sysname[:]), text(u.Nodename[:]), text(u.Release[:]), text(u.Version[:]), text(u.Machine[:])}
}

func (p *probe) platform() {
	k := uname()
	hostname, _, _ := strings.Cut(k.node, ".")
	fqdn := p.qualify(k.node)
	_, domain, _ := strings.Cut(fqdn, ".")
	architecture := k.machine
	if len(architecture) == 4 && strings.HasSuffix(architecture, "86") {
		architecture = "i386"
	}
	p.facts.Update(textMap("system", k.system, "kernel", k.release, "kernel_version", k.version, "machine", k.machine,
		"architecture", architecture, "nodename", k.node, "hostname", hostname, "fqdn", fqdn, "domain", domain,
		"userspace_bits", strconv.Itoa(strconv.IntSize)))
	if architecture == "x86_64" || architecture == "i386" {
		p.set("userspace_architecture", architecture)
	}
	if id := cmp.Or(p.read("/var/lib/dbus/machine-id"), p.read("/etc/machine-id")); id != "" {
		p.set("machine_id", id)
	}
}

// python describes the system's interpreter, for roles that choose packages by it. Muster itself needs none.
func (p *probe) python() {
	search, _, _ := discovery.OfContent(p.node.Content()) // The module reports what is wrong with it.
	for _, name := range []string{search.Find(), "/usr/bin/python3", "python3"} {
		path, err := p.node.LookPath(name)
		if err != nil || !p.exists(path) {
			continue
		}
		version, found := strings.CutPrefix(p.output(path, "-V"), "Python ") // It answers before it starts up.
		if !found {
			continue
		}
		major := number(versionPart(version, 0))
		minor := number(versionPart(version, 1))
		micro := number(versionPart(version, 2))
		level := value.Text("final")
		serial := value.Int(0)
		p.set("python_version", version)
		p.facts.Set("python", textMap("executable", path, "type", "cpython").Set("has_sslcontext", value.Bool(true)).
			Set("version_info", value.List{major, minor, micro, level, serial}).
			Set("version", value.NewMap(5).Set("major", major).Set("minor", minor).Set("micro", micro).
				Set("releaselevel", level).Set("serial", serial)),
		)
		return
	}
}

// kernelArguments gives the last value of a repeated argument in cmdline, and all of them in proc_cmdline.
func (p *probe) kernelArguments() {
	words, _ := shellwords.Split(p.read("/proc/cmdline"))
	last := &value.Map{}
	every := &value.Map{}
	for _, word := range words {
		var setting value.Value = value.Bool(true)
		name, text, assigned := strings.Cut(word, "=")
		if assigned {
			setting = value.Text(text)
		}
		last.Set(name, setting)
		switch earlier, _ := every.Get(name); earlier := earlier.(type) {
		case value.List:
			setting = slices.Concat(earlier, value.List{setting})
		case value.Text:
			setting = value.List{earlier, setting}
		}
		every.Set(name, setting)
	}
	p.facts.Set("cmdline", last).Set("proc_cmdline", every)
}

func (p *probe) chroot() {
	own, _ := os.Stat("/")
	confined := false
	if first, err := os.Stat("/proc/1/root/."); err == nil {
		confined = !os.SameFile(own, first)
	}
	name, _ := p.node.LookupEnv("debian_chroot")
	p.facts.Set("is_chroot", value.Bool(confined || name != ""))
}

func (p *probe) loadAverage() {
	fields := strings.Fields(p.read("/proc/loadavg"))
	if len(fields) < 3 {
		return
	}
	load := value.NewMap(3)
	for i, name := range []string{"1m", "5m", "15m"} {
		average, _ := strconv.ParseFloat(fields[i], 64)
		load.Set(name, value.Float(average))
	}
	p.facts.Set("loadavg", load)
}

func (p *probe) hostKeys() {
	for _, algorithm := range []string{"dsa", "rsa", "ecdsa", "ed25519"} {
		if fields := strings.Fields(p.read("/etc/ssh/ssh_host_" + algorithm + "_key.pub")); len(fields) >= 2 {
			p.set("ssh_host_key_"+algorithm+"_public", fields[1])
			p.set("ssh_host_key_"+algorithm+"_public_keytype", fields[0])
		}
	}
}

func (p *probe) resolver() {
	dns := &value.Map{}
	for line := range strings.Lines(p.read("/etc/resolv.conf")) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch keyword, words := fields[0], fields[1:]; keyword {
		case "nameserver":
			appendTo(dns, "nameservers", value.Texts(words)...)
		case "domain":
			dns.Set(keyword, value.Text(words[0]))
		case "search", "sortlist":
			dns.Set(keyword, value.Texts(words))
		case "options":
			options := &value.Map{}
			for _, word := range words {
				name, setting, assigned := strings.Cut(word, ":")
				options.Set(name, value.Bool(true))
				if assigned {
					options.Set(name, value.Text(setting))
				}
			}
			dns.Set(keyword, options)
		}
	}
	p.facts.Set("dns", dns)
}
