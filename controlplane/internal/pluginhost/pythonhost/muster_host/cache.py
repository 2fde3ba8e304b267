"""Fact cache plugins."""

from __future__ import annotations

import functools
from typing import Any

from . import runtime, values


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
            return values.encode(cache.get(host))
        except KeyError:
            return None
    if details["facts"]:
        cache.set(host, details["facts"])
    elif cache.contains(host):
        cache.delete(host)
    return None
