"""What children have had to compile and import, which the server then does once for those that follow."""

import json
import os
import socket
import sys
from typing import Dict, List, Set, Tuple

from muster_warm.importer import Importer

LONGEST_REPORT = 1 << 17
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"

# These act or read their surroundings when they are imported, or a library may stand in for them.
NEVER_PRELOADED = {
    "antigravity",
    "curses",
    "distutils",
    "idlelib",
    "multiprocessing",
    "readline",
    "rlcompleter",
    "test",
    "this",
    "tkinter",
    "turtle",
    "webbrowser",
}

# Recent releases import their codecs for arguments and results on first use. They are among the common files.
CODECS = "ansible.module_utils._internal._json."


class Lessons:
    def __init__(self, importer: Importer) -> None:
        self.importer = importer
        self.inbox, self.outbox = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.inbox.setblocking(False)
        self.outbox.setblocking(False)
        self.identity = os.fstat(self.outbox.fileno())
        # The files and the modules that are yet to be learnt, by payload.
        self.pending: Dict[str, Tuple[List[str], List[str]]] = {}

    def report(self, loaded: Set[str]) -> None:
        """Is called in a child, with the names of the modules that it has imported."""
        modules = sorted(name for name in loaded if may_preload(name))
        if not modules and not self.importer.missed:
            return
        try:
            # The module may have closed the socket, and opened a file under its number.
            if os.path.samestat(os.fstat(self.outbox.fileno()), self.identity):
                self.outbox.send(json.dumps([self.importer.payload, self.importer.missed, modules]).encode())
        except OSError:  # A later child will report the same.
            pass

    def learn(self, payload: str) -> None:
        """Is called before a fork. It waits for a payload's second call, since many have only one."""
        self.collect()
        files, modules = self.pending.pop(payload, ([], []))
        for file in files:
            self.importer.code_of(file)
        for name in modules:
            try:
                __import__(name)
            except Exception:  # The child that needs it will find out why.
                pass
        self.importer.missed.clear()

    def collect(self) -> None:
        while True:
            try:
                payload, files, modules = json.loads(self.inbox.recv(LONGEST_REPORT))
            except (BlockingIOError, ValueError):
                return
            self.pending[payload] = (files, modules)


def may_preload(name: str) -> bool:
    """Tells the standard library from the rest, which a task may change, and whose imports may do anything."""
    if name.startswith(CODECS) or name in sys.builtin_module_names:
        return True
    package = name.partition(".")[0]
    if package in NEVER_PRELOADED:
        return False
    # A library may keep a standard module under a name of its own, as six does.
    return is_standard(package) and is_standard(name)


def is_standard(name: str) -> bool:
    module = sys.modules.get(name)
    if type(module) is not type(sys) or vars(module).get("__name__") != name:
        return False
    file = vars(module).get("__file__") or ""
    return file.startswith(STANDARD_LIBRARY) and "-packages/" not in file
