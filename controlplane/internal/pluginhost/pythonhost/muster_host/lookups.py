"""Lookups."""

from __future__ import annotations

from typing import Any

from . import functions, runtime, values
from .templar import Templar


def prepare(name: str) -> None:
    runtime.find_class("lookup", name)


def run(name: str, details: dict[str, Any]) -> values.Wire:
    variables = details["variables"]
    loader = runtime.new_loader(details["basedir"])
    plugin = runtime.plugin_loaders.lookup_loader.get(name, loader=loader, templar=Templar(loader, variables))

    def call() -> object:
        found = plugin.run(details["terms"], variables=variables, **details["options"])
        if found is None and not runtime.TAGGED:
            return []
        if isinstance(found, (str, bytes, dict)) or not hasattr(found, "__iter__"):
            raise runtime.PluginError(f"it returned {type(found).__name__} in place of a list")
        return list(found)

    try:
        with runtime.templating(variables):
            return functions.guarded(plugin, [], call)
    finally:
        loader.cleanup_all_tmp_files()
