"""Inventory plugins."""

from __future__ import annotations

from typing import Any

import ansible.inventory.manager
import ansible.plugins.inventory
from ansible.inventory.data import InventoryData

from . import runtime, values


def seeded(known: dict[str, Any]) -> Any:
    """Returns an inventory with the hosts and groups that muster has read so far."""
    data = InventoryData()
    for name, _, _, _ in known["groups"]:
        data.add_group(name)
    for name, variables in known["hosts"]:
        data.localhost = None  # It would warn of the several names that muster has for the implicit one.
        data.add_host(name)
        data.hosts[name].vars.update(variables)
    for name, variables, hosts, children in known["groups"]:
        group = data.groups[name]
        group.vars.update(variables)
        for child in children:
            group.add_child_group(data.groups[child])
        for host in hosts:
            group.add_host(data.hosts[host])
    return data


def changes(variables: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in variables.items() if name not in before or before[name] is not item}


def additions(data: Any, known: dict[str, Any]) -> dict[str, Any]:
    """Lists what a plugin has added or changed."""
    old_hosts = dict(known["hosts"])
    old_groups = {name: variables for name, variables, _, _ in known["groups"]}
    gone = (old_hosts.keys() - data.hosts.keys()) | (old_groups.keys() - data.groups.keys())
    if gone:
        raise runtime.PluginError(f"it removes {min(gone)}, which an earlier source lists, and muster cannot do that")
    groups = []
    for name, group in data.groups.items():
        variables = changes(group.vars, old_groups.get(name, {}))
        if group.priority != 1:
            variables["ansible_group_priority"] = group.priority
        groups.append([name, variables, [h.name for h in group.hosts], [g.name for g in group.child_groups]])
    hosts = [[name, changes(host.vars, old_hosts.get(name, {}))] for name, host in data.hosts.items()]
    return {"groups": groups, "hosts": hosts}


def run(name: str, details: dict[str, Any]) -> values.Wire:
    """Returns null if the plugin declines the source."""
    source = details["source"]
    runtime.find_class("inventory", name)
    plugin = runtime.plugin_loaders.inventory_loader.get(name)
    if "." not in name:  # The source may call it by its long name.
        plugin._redirected_names = [*(getattr(plugin, "_redirected_names", None) or [name]), f"ansible.legacy.{name}"]
    if not plugin.verify_file(source):
        return None
    # Ansible would read them from its own command line.
    ansible.plugins.inventory.load_extra_vars = lambda _loader: details["extra_vars"]
    data = seeded(details["known"])
    data.current_source = source
    data.processed_sources.extend(details["earlier_sources"])
    view = data
    if runtime.TAGGED:
        manager = ansible.inventory.manager
        view = manager._InventoryDataWrapper(data, target_plugin=plugin, origin=manager.Origin(description=source))
    loader = runtime.new_loader()
    try:
        plugin.parse(view, loader, source, cache=details["cache"])
        if getattr(plugin, "_cache", None) is not None:
            plugin.update_cache_if_changed()
    finally:
        loader.cleanup_all_tmp_files()
    return values.encode(additions(data, details["known"]), trusting=True)
