"""Filters and tests."""

from __future__ import annotations

import functools
import importlib.util
import sys
from typing import Any, Callable

from . import runtime, values

Function = Callable[..., Any]


@functools.lru_cache(None)
def offered_by(kind: str, path: str) -> dict[str, Function]:
    name = f"muster_{kind}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    values.teach_yaml()
    plugin = getattr(module, kind.title() + "Module", None)
    return getattr(plugin(), kind + "s")() if plugin else {}


@functools.lru_cache(None)
def find(kind: str, name: str, paths: tuple[str, ...]) -> Function | None:
    broken = []
    for path in paths:
        try:
            if name in offered_by(kind, path):
                return offered_by(kind, path)[name]
        except Exception as error:
            broken.append(f"{path} cannot be loaded: {type(error).__name__}: {error}")
    if "." in name and runtime.HAS_ANSIBLE:
        plugin = getattr(runtime.plugin_loaders, kind + "_loader").get(name)
        if plugin is not None:
            function: Function = plugin.j2_function
            return function
    if broken:
        raise ImportError("; ".join(broken))
    return None


def guarded(plugin: object, arguments: list[Any], call: Callable[[], Any]) -> values.Wire:
    """Calls a plugin and encodes its result. The use of an undefined value makes the result undefined."""
    if runtime.TAGGED and not getattr(plugin, "accept_args_markers", False):
        for argument in arguments:
            if isinstance(argument, runtime.Undefined):
                return values.encode(argument)
    values.accepts_undefined = not runtime.TAGGED or getattr(plugin, "accept_lazy_markers", False)
    try:
        result = call()
        values.keeps_tuples = True
        return values.encode(result)
    except Exception as error:
        if not runtime.is_undefined_error(error):
            raise
        source = getattr(error, "source", None)
        return values.encode(source if isinstance(source, runtime.Undefined) else runtime.undefined(str(error)))
    finally:
        values.accepts_undefined = True
        values.keeps_tuples = False


def run(name: str, details: dict[str, Any]) -> values.Wire:
    """Returns null for a name that no plugin offers, and otherwise a list of the result."""
    function = find(details["kind"], name, tuple(details["paths"]))
    if function is None:
        return None
    if "args" not in details:
        return [None]
    args, kwargs = details["args"], details["kwargs"]
    leading = []
    wanted = getattr(getattr(function, "jinja_pass_arg", None), "name", None)
    if wanted:
        from . import environment

        leading.append(environment.leading_argument(wanted, details["context"]))

    def call() -> object:
        result = function(*leading, *args, **kwargs)
        return bool(result) if details["kind"] == "test" else result

    with runtime.templating(details["context"]):
        return [guarded(function, [*args, *kwargs.values()], call)]
