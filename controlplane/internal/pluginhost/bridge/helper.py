"""Applies filters and tests: one JSON request on each line in, one answer on each line out."""
import sys

del sys.path[0]  # The working directory must not stand in for a library.

import base64
import collections.abc
import datetime
import functools
import importlib.util
import json
import numbers
import os
import warnings


def decode(wire):
    if isinstance(wire, list):
        return [decode(item) for item in wire]
    if not isinstance(wire, dict):
        return wire
    (tag, body), = wire.items()
    if tag == "map":
        return {decode(key): decode(item) for key, item in body}
    if tag == "float":
        return float(body)
    if tag == "date":
        return datetime.date.fromisoformat(body)
    if tag == "time":
        return datetime.datetime.fromisoformat(body)
    data = base64.b64decode(body)
    return data if tag == "bytes" else data.decode("utf-8", "surrogateescape")


def encode(value):
    if value is None or isinstance(value, (bool, int)):
        return value
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeError:
            return {"text": base64.b64encode(value.encode("utf-8", "surrogateescape")).decode()}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, numbers.Real):
        return {"float": repr(float(value))}
    if isinstance(value, datetime.date):
        return {"time" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, collections.abc.Mapping):
        return {"map": [[encode(key), encode(item)] for key, item in value.items()]}
    if hasattr(value, "_undefined_message"):
        raise ValueError("it returned an undefined value")
    if isinstance(value, (collections.abc.Sequence, collections.abc.Set, collections.abc.Iterator, collections.abc.ValuesView)):
        return [encode(item) for item in value]
    return str(value)


@functools.lru_cache(None)
def loaders():
    """Ansible's own, which also make collections importable. Plain plugins need none."""
    if importlib.util.find_spec("ansible") is None:
        return None
    from ansible.plugins import loader

    if hasattr(loader, "init_plugin_loader"):
        loader.init_plugin_loader()
    return {"filter": loader.filter_loader, "test": loader.test_loader}


@functools.lru_cache(None)
def offered_by(kind, path):
    with open(path, "rb") as source:
        if b"ansible_collections" in source.read():
            loaders()
    name = "muster_%s_%d" % (kind, len(sys.modules))
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    plugin = getattr(module, kind.title() + "Module", None)
    return getattr(plugin(), kind + "s")() if plugin else {}


@functools.lru_cache(None)
def find(kind, name, paths):
    broken = []
    for path in paths:
        try:
            if name in offered_by(kind, path):
                return offered_by(kind, path)[name]
        except Exception as error:
            broken.append("%s cannot be loaded: %s: %s" % (path, type(error).__name__, error))
    if "." in name and loaders():
        plugin = loaders()[kind].get(name)
        if plugin is not None:
            return plugin.j2_function
    if broken:
        raise ImportError("; ".join(broken))
    return None


class NoVariables(dict):
    def __contains__(self, name):
        raise LookupError("it reads the variable %s, and a bridged plugin sees only its arguments" % name)

    __getitem__ = __contains__


def leading_arguments(function):
    wanted = getattr(getattr(function, "jinja_pass_arg", None), "name", None)
    if wanted is None:
        return []
    import jinja2

    environment = jinja2.Environment()
    context = environment.new_context(NoVariables(), shared=True)
    return [{"environment": environment, "context": context, "eval_context": context.eval_ctx}[wanted]]


def answer(request):
    function = find(request["kind"], request["name"], tuple(request["paths"]))
    if function is None or "args" not in request:
        return {"found": function is not None}
    result = function(*leading_arguments(function), *decode(request["args"]), **decode(request["kwargs"]))
    return {"found": True, "result": encode(result)}


def serve():
    # What a plugin prints or reads must not touch the conversation.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    for line in requests:
        try:
            reply = json.dumps(answer(json.loads(line)))
        except Exception as error:
            reply = json.dumps({"error": "%s: %s" % (type(error).__name__, error)})
        print(reply, file=answers, flush=True)


serve()
