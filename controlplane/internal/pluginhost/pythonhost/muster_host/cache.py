"""Fact cache plugins."""

from __future__ import annotations

import functools
from typing import Any

from . import runtime, values

# GATHERED spares a host the gathering of facts under Ansible, as module_setup does under muster.
GATHERED = "_ansible_facts_gathered"


@functools.lru_cache(None)
def opened(name: str) -> Any:
    runtime.find_class("cache", name)
    return runtime.plugin_loaders.cache_loader.get(name)


def run(name: str, details: dict[str, Any]) -> values.Wire:
    """Stores the facts of a host if they are given, and otherwise returns them."""
    cache = opened(name)
    host = details["host"]
    if host is None:
        return None
    if "facts" not in details:
        try:
            facts = dict(cache.get(host) or {})
        except KeyError:
            return None
        if facts.get("module_setup"):  # Otherwise it is the only sign that other modules have gathered.
            facts.pop(GATHERED, None)
        return values.encode(facts)
    facts = details["facts"]
    if facts.get("module_setup"):
        facts[GATHERED] = True
    if facts:
        cache.set(host, facts)
    elif cache.contains(host):
        cache.delete(host)
    return None
