package facts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value/suggest"
)

// collector gathers one group of facts.
type collector struct {
	// names are the words of gather_subset that mean it.
	names   []string
	minimal bool
	// byName keeps it out of all. Its facts have no ansible_ before their names.
	byName  bool
	collect func(*probe)
	// needs is the subsets that come with it.
	needs []string
}

func collectors() []collector {
	minimal := func(names string, collect func(*probe), needs ...string) collector {
		return collector{names: strings.Fields(names), minimal: true, collect: collect, needs: needs}
	}
	optional := func(names string, collect func(*probe), needs ...string) collector {
		return collector{names: strings.Fields(names), collect: collect, needs: needs}
	}
	return []collector{
		minimal("platform system kernel kernel_version machine architecture machine_id python_version",
			(*probe).platform),
		minimal("distribution distribution_version distribution_release distribution_major_version os_family",
			(*probe).distribution),
		minimal("python python_version", (*probe).python),
		minimal("lsb", (*probe).lsb),
		minimal(
			"user user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id effective_group_ids",
			(*probe).user),
		minimal("env", (*probe).environment),
		minimal("date_time", (*probe).dateTime),
		minimal("dns", (*probe).resolver),
		minimal("pkg_mgr", (*probe).packageManager, "distribution"),
		minimal("service_mgr", (*probe).serviceManager, "platform", "distribution"),
		minimal("selinux", (*probe).selinux),
		minimal("apparmor", (*probe).apparmor),
		minimal("fips", (*probe).fips),
		minimal("cmdline", (*probe).kernelArguments),
		minimal("caps system_capabilities system_capabilities_enforced", (*probe).capabilities),
		minimal(
			"ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public ssh_host_key_ed25519_public",
			(*probe).hostKeys),
		minimal("local", (*probe).localFacts),
		optional("hardware processor processor_cores processor_count devices mounts", (*probe).hardware, "platform"),
		optional("mounts hardware processor processor_cores processor_count devices", (*probe).mounts),
		optional("network interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses", (*probe).network,
			"platform", "distribution"),
		optional("virtual virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
			(*probe).virtualization),
		optional("chroot is_chroot", (*probe).chroot),
		optional("loadavg", (*probe).loadAverage),
		optional("iscsi nvme fibre_channel_wwn", (*probe).storageNames),
		optional("systemd", (*probe).systemd),
		{names: []string{"facter"}, byName: true, collect: (*probe).facter},
		{names: []string{"ohai"}, byName: true, collect: (*probe).ohai},
	}
}

// choose applies gather_subset. A subset that is named wins over any exclusion.
func choose(subsets []string) ([]collector, error) {
	all := collectors()
	known := []string{"all", "min"}
	for _, c := range all {
		known = append(known, c.names...)
	}
	asked := map[string]bool{"all": len(subsets) == 0}
	for _, subset := range subsets {
		subset = strings.TrimSpace(subset)
		asked[subset] = true
		if !strings.HasPrefix(subset, "!") && !slices.Contains(known, subset) {
			hint := suggest.Hint(subset, known)
			if hint == "" {
				hint = "the main ones are all, min, hardware, network and virtual"
			}
			//nolint:staticcheck // Playbooks match on it.
			return nil, fmt.Errorf("Bad subset '%s' given to gather_subset; %s", subset,
				hint)
		}
	}
	var chosen []collector
	for _, c := range slices.Backward(all) { // A collector comes after those that it needs.
		mentioned := func(prefix string) bool {
			return slices.ContainsFunc(c.names, func(name string) bool { return asked[prefix+name] })
		}
		implied := c.minimal && !asked["!min"] || !c.minimal && !c.byName && asked["all"] && !asked["!all"]
		if mentioned("") || implied && !mentioned("!") {
			chosen = append(chosen, c)
			for _, need := range c.needs {
				asked[need] = true
			}
		}
	}
	slices.Reverse(chosen)
	return chosen, nil
}
