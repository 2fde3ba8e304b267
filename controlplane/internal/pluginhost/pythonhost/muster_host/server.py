"""Forks processes, and has each do the jobs that muster sends it."""

from __future__ import annotations

import array
import faulthandler
import gc
import importlib
import io
import json
import os
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from . import channel

# HANDLERS names the module for each kind of job. Each has run(name, details), and may have prepare(name).
HANDLERS = {
    "filter": "functions",
    "test": "functions",
    "lookup": "lookups",
    "action": "actions",
    "inventory": "inventory",
    "vars": "variables",
    "cache": "cache",
    "callback": "callbacks",
}


def main(control: socket.socket) -> None:
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        from . import runtime, values

        runtime.start(lambda ciphertext: bytes(values.ask("decrypt", ciphertext=ciphertext)))
        runtime.set_command_line(json.loads(os.environ.pop("MUSTER_COMMAND_LINE")))
        values.teach_yaml()
        values.teach_ansible()
        importlib.import_module("muster_host.functions")
    except BaseException as error:
        traceback.print_exc()
        channel.Channel(control, dict).send("failed", channel.printable(f"Ansible cannot be loaded: {error}"))
        return
    channel.Channel(control, dict).send("done", os.getpid())
    connection = fork_on_request(control)
    while True:
        serve(connection)
        connection = fork_on_request(connection)


def fork_on_request(control: socket.socket) -> socket.socket:
    """Forks for each socket that it is sent. It returns only in a child, with that socket."""
    channel.current = None
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    flush_output()
    # The collector would otherwise touch, and so copy, every page of the parent's.
    gc.freeze()
    while True:
        descriptors = array.array("i")
        message, ancillary, _, _ = control.recvmsg(1, socket.CMSG_SPACE(descriptors.itemsize))
        if not message:
            os._exit(0)
        descriptors.frombytes(ancillary[0][2])
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.close(control.detach())
            os.set_inheritable(descriptors[0], False)
            connection = socket.socket(fileno=descriptors[0])
            connection.setblocking(True)
            return connection
        os.close(descriptors[0])


def serve(connection: socket.socket) -> None:
    """Does jobs until muster closes the socket. It returns once it has imported a plugin, to become its template."""
    from . import runtime, values

    conversation = channel.current = channel.Channel(connection, values.untag)
    try:
        conversation.send("done", os.getpid())
        while True:
            values.lent.clear()
            kind, name, directories, details = conversation.receive()
            verb, body = "done", None
            try:
                runtime.add_directories(directories)
                body = work(kind, name, details)
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                if runtime.HAS_ANSIBLE and runtime.Display().verbosity > 2:
                    # Without the message, which no_log may have to hide.
                    traceback.print_tb(error.__traceback__)
                verb, body = "failed", runtime.describe(error)
            flush_output()
            conversation.send(verb, body)
            if details == "import":
                return
    except (OSError, KeyboardInterrupt):
        end()


def work(kind: str, name: str, details: Any) -> object:
    handler = importlib.import_module("muster_host." + HANDLERS[kind])
    if details == "import":
        handler.prepare(name)
        return None
    try:
        return handler.run(name, details)
    finally:
        if HANDLERS[kind] not in ("functions", "cache"):
            flush_files()


def flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def flush_files() -> None:
    """The process ends without Python's own clean-up, and a later task may read what a plugin has left open."""
    for thing in gc.get_objects():
        if issubclass(type(thing), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)) and not thing.closed:
            thing.flush()


def end() -> NoReturn:
    os._exit(0)
