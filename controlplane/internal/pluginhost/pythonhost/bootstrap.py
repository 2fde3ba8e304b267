"""Imports the package muster_host from the first line on file descriptor 3, and runs it."""

from __future__ import annotations

import sys

del sys.path[0]  # The working directory must not stand in for a library.

import importlib.machinery
import json
import socket
import types


class Sources:
    """Finds and loads modules among texts, so that nothing is written to disk."""

    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts

    def find_spec(
        self, name: str, _path: object = None, _target: object = None, /
    ) -> importlib.machinery.ModuleSpec | None:
        is_package = name == "muster_host"
        origin = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        if origin not in self.texts:
            return None
        return importlib.machinery.ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, _spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        origin = module.__spec__.origin
        exec(compile(self.texts[origin], origin, "exec"), vars(module))


def main() -> None:
    control = socket.socket(fileno=3)
    control.set_inheritable(False)
    with control.makefile("rb") as lines:
        sys.meta_path.append(Sources(json.loads(lines.readline())))
    importlib.import_module("muster_host.server").main(control)


main()
