"""The conversation with muster: one line of JSON for each message."""

from __future__ import annotations

import json
import os
import signal
import socket
import threading
from typing import Any, Callable


class Channel:
    """One process's socket. A plugin may use it from several threads."""

    def __init__(self, connection: socket.socket, untag: Callable[[dict[str, Any]], Any]) -> None:
        self.connection = connection
        self.lines = connection.makefile("rb")
        self.decoder = json.JSONDecoder(object_hook=untag)
        self.lock = threading.RLock()
        self.pid = os.getpid()

    def send(self, verb: str, body: object) -> None:
        line = json.dumps([verb, body], separators=(",", ":")) + "\n"
        with self.lock:
            self.connection.sendall(line.encode())

    def receive(self) -> Any:
        line = self.lines.readline()
        if not line:
            os._exit(0)  # muster has no more work for this process.
        return self.decoder.decode(line.decode())

    def ask(self, question: object) -> Any:
        if os.getpid() != self.pid:
            raise RuntimeError("a process that a plugin has forked cannot reach variables or nodes; use threads")
        with self.lock:
            # An interrupt must not leave the answer unread.
            earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                self.send("ask", question)
                return self.receive()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


# current is the channel of this process, once it takes jobs.
current: Channel | None = None


def say(level: str, message: str) -> None:
    """Shows a detail, a notice or a warning. muster masks it."""
    if current is None or current.pid != os.getpid():
        print(message, flush=True)
    else:
        current.send(level, printable(message))


def printable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
