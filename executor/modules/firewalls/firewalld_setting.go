package firewalls

import (
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// setting is the one thing that a task wants firewalld to have, or to lack.
type setting struct {
	name   string
	wanted bool
	// ask, add and remove are options of firewall-cmd.
	ask, add, remove string
	// listed picks the setting from the words that ask prints. Without it, ask answers yes or no.
	listed func(word string) bool
	// done is what the result says of a change.
	done string
	// expires is whether it takes a timeout.
	expires bool
	// savedOnly is for what the running firewall cannot change.
	savedOnly bool
	// isZone is for the zone itself, rather than something in it.
	isZone bool
}

// setting returns nil if the task names none.
func (a firewalldArgs) setting(zone string) (*setting, error) {
	if a.Target != nil {
		return a.targetSetting(zone), nil
	}
	s, err := a.zoneContent(zone)
	if err != nil || a.State == "enabled" || a.State == "disabled" {
		return s, err
	}
	if s != nil {
		return nil, errors.New("absent and present state can only be used in zone level operations")
	}
	return a.zoneSetting(zone), nil
}

func (a firewalldArgs) zoneContent(zone string) (*setting, error) {
	switch {
	case a.Service != nil:
		return a.listedRule("service", *a.Service), nil
	case a.Protocol != nil:
		return a.listedRule("protocol", *a.Protocol), nil
	case a.ICMPBlock != nil:
		return a.listedRule("icmp-block", *a.ICMPBlock), nil
	case a.RichRule != nil:
		// A folded string in YAML ends with a line break.
		return a.rule("rich-rule", "rich_rule", strings.TrimSpace(*a.RichRule)), nil
	case a.Port != nil:
		port := strings.TrimSpace(*a.Port)
		if _, protocol, _ := strings.Cut(port, "/"); protocol == "" {
			return nil, errors.New("improper port format (missing protocol?)")
		}
		return a.rule("port", "port", port), nil
	case a.PortForward != nil:
		return a.forwardedPort()
	case a.Source != nil:
		return a.sourceSetting(zone), nil
	case a.Interface != nil:
		s := a.listedRule("interface", *a.Interface)
		s.add = "--change-interface=" + *a.Interface
		s.expires = false
		s.done = either(s.wanted, "Changed %s to zone %s", "Removed %s from zone %s", *a.Interface, zone)
		return s, nil
	case a.Masquerade != nil:
		return a.toggle("masquerade", *a.Masquerade, zone), nil
	case a.Forward != nil:
		return a.toggle("forward", *a.Forward, zone), nil
	case a.ICMPBlockInversion != nil:
		s := a.toggle("icmp-block-inversion", *a.ICMPBlockInversion, zone)
		s.done = fmt.Sprintf("Changed %s %s to %s", s.name, value.String(value.Bool(*a.ICMPBlockInversion)), a.State)
		return s, nil
	}
	return nil, nil
}

func either(wanted bool, added, removed string, args ...any) string {
	if wanted {
		return fmt.Sprintf(added, args...)
	}
	return fmt.Sprintf(removed, args...)
}

// rule leaves the comparison to firewalld, which knows ranges of ports and the spellings of a rich rule.
func (a firewalldArgs) rule(kind, label, text string) *setting {
	return &setting{
		name:    kind + " " + text,
		wanted:  a.State == "enabled",
		ask:     "--query-" + kind + "=" + text,
		add:     "--add-" + kind + "=" + text,
		remove:  "--remove-" + kind + "=" + text,
		done:    fmt.Sprintf("Changed %s %s to %s", label, text, a.State),
		expires: true,
	}
}

// listedRule is for names. A query for one that firewalld does not know would fail, though it is surely disabled.
func (a firewalldArgs) listedRule(kind, name string) *setting {
	s := a.rule(kind, kind, name)
	s.ask = "--list-" + kind + "s"
	s.listed = func(word string) bool { return word == name }
	return s
}

func (a firewalldArgs) sourceSetting(zone string) *setting {
	source := *a.Source
	s := a.listedRule("source", source)
	if !strings.HasPrefix(source, "ipset:") { // firewalld respells a MAC address in capitals.
		s.listed = func(word string) bool { return strings.EqualFold(word, source) }
	}
	s.expires = false
	s.done = either(s.wanted, "Added %s to zone %s", "Removed %s from zone %s", source, zone)
	return s
}

func (a firewalldArgs) forwardedPort() (*setting, error) {
	if len(a.PortForward) != 1 {
		return nil, &module.Failure{Message: "Only one port forward supported at a time"}
	}
	field := func(name string) string {
		if given, _ := a.PortForward[0].Get(name); !value.IsNull(given) {
			return value.String(given)
		}
		return ""
	}
	switch {
	case field("port") == "":
		return nil, errors.New("port must be specified for port forward")
	case field("proto") == "":
		return nil, errors.New("proto udp/tcp must be specified for port forward")
	case !a.PortForward[0].Has("toport"):
		return nil, errors.New("toport must be specified for port forward")
	}
	var parts, shown []string
	for _, name := range []string{"port", "proto", "toport", "toaddr"} {
		shown = append(shown, name+"="+field(name))
		if field(name) != "" {
			parts = append(parts, name+"="+field(name))
		}
	}
	s := a.rule("forward-port", "port_forward", strings.Join(parts, ":"))
	s.done = fmt.Sprintf("Changed port_forward %s to %s", strings.Join(shown, ":"), a.State)
	return s, nil
}

func (a firewalldArgs) toggle(kind string, given bool, zone string) *setting {
	wanted := given == (a.State == "enabled")
	return &setting{
		name:   kind,
		wanted: wanted,
		ask:    "--query-" + kind,
		add:    "--add-" + kind,
		remove: "--remove-" + kind,
		done:   either(wanted, "Added %s to zone %s", "Removed %s from zone %s", kind, zone),
	}
}

func (a firewalldArgs) targetSetting(zone string) *setting {
	target := *a.Target
	s := &setting{
		name:      "target " + target,
		wanted:    a.State == "enabled" || a.State == "present",
		ask:       "--get-target",
		add:       "--set-target=" + target,
		remove:    "--set-target=default",
		done:      fmt.Sprintf("Set zone %s target to %s", zone, target),
		savedOnly: true,
	}
	s.listed = func(word string) bool { return strings.Trim(word, "%") == strings.Trim(target, "%") }
	if !s.wanted {
		s.done = fmt.Sprintf("Reset zone %s target to default", zone)
	}
	if !s.wanted && target == "default" { // There is nothing else to go back to.
		s.listed = func(string) bool { return false }
	}
	return s
}

func (a firewalldArgs) zoneSetting(zone string) *setting {
	wanted := a.State == "present"
	return &setting{
		name:   "zone " + zone,
		wanted: wanted,
		ask:    "--get-zones",
		add:    "--new-zone=" + zone,
		remove: "--delete-zone=" + zone,
		listed: func(word string) bool { return word == zone },
		done: either(wanted, "Added zone %s", "Removed zone %s", zone) +
			fmt.Sprintf(", Changed zone %s to %s", zone, a.State),
		savedOnly: true,
		isZone:    true,
	}
}
