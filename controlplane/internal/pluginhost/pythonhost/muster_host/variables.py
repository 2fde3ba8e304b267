"""Vars plugins."""

from __future__ import annotations

from typing import Any

from ansible import constants

from . import inventory, runtime, values


def runs_at(plugin: Any, stage: str) -> bool:
    try:
        chosen = plugin.get_option("stage")
    except (AttributeError, KeyError):
        chosen = None
    if chosen:
        return chosen in ("all", stage)
    return (stage == "inventory") == bool(constants.RUN_VARS_PLUGINS == "start")


def run(name: str, details: dict[str, Any]) -> values.Wire:
    """Returns the variables of the groups and of the hosts that are asked for, by name."""
    found: dict[str, dict[str, Any]] = {"groups": {}, "hosts": {}}
    plugin_class = runtime.find_class("vars", name)
    needs_enabling = getattr(plugin_class, "REQUIRES_ENABLED", getattr(plugin_class, "REQUIRES_WHITELIST", False))
    if needs_enabling and not details["enabled"]:
        return values.encode(found)
    plugin = runtime.plugin_loaders.vars_loader.get(name)
    if not runs_at(plugin, "task") and not (details["beside_inventory"] and runs_at(plugin, "inventory")):
        return values.encode(found)

    data = inventory.seeded(details["known"])
    loader = runtime.new_loader(details["basedir"])
    for kind, entities in (("groups", data.groups), ("hosts", data.hosts)):
        for entity in details[kind]:
            try:
                found[kind][entity] = plugin.get_vars(loader, details["directory"], [entities[entity]])
            except Exception:
                # Ansible asks about the implicit localhost only once a play uses it.
                if kind == "groups" or entity not in details["implicit"]:
                    raise
    loader.cleanup_all_tmp_files()
    return values.encode(found, trusting=True)
