"""Takes calls from the executor, forks for each, and says how each has ended.

Descriptor 3 is a socket of packets. The server says "ready PID" on it. Each packet that comes back is a call:
the path of a payload, with four descriptors. The first is a socket on which the server says "stale", or else
"started PID" and later "exited CODE". The others are the child's standard streams.
"""

import array
import gc
import locale
import os
import select
import signal
import socket
import sys
import threading
from typing import Dict, List, NoReturn

from muster_warm import child
from muster_warm.importer import Importer
from muster_warm.lessons import Lessons
from muster_warm.staleness import Surroundings

CONTROL = 3
DESCRIPTORS_IN_A_CALL = 4
LONGEST_PATH = 4096


class Server:
    def __init__(self, control: socket.socket, surroundings: Surroundings, importer: Importer) -> None:
        self.control = control
        self.surroundings = surroundings
        self.importer = importer
        self.lessons = Lessons(importer)
        # The socket of each running call, by the number of its process.
        self.running: Dict[int, int] = {}
        self.woken, self.wake = os.pipe()

    def serve(self) -> None:
        """Returns when the executor has gone."""
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            ready, _, _ = select.select([self.control, self.woken], [], [])
            if self.woken in ready:
                os.read(self.woken, 4096)
                self.reap()
            if self.control in ready and not self.accept():
                return

    def accept(self) -> bool:
        descriptors = array.array("i")
        room = socket.CMSG_SPACE(DESCRIPTORS_IN_A_CALL * descriptors.itemsize)
        payload, attached, _, _ = self.control.recvmsg(LONGEST_PATH, room)
        if not payload:
            return False
        descriptors.frombytes(attached[0][2])
        status, *streams = descriptors
        if self.surroundings.changed():
            say(status, "stale")
            os.close(status)
        else:
            self.fork(os.fsdecode(payload), status, streams)
        for stream in streams:
            os.close(stream)
        return True

    def fork(self, payload: str, status: int, streams: List[int]) -> None:
        self.importer.use(payload)
        self.lessons.learn(payload)
        sys.stdout.flush()
        sys.stderr.flush()
        if hasattr(gc, "freeze"):  # A child's collections would otherwise copy every page of the heap.
            gc.freeze()
        try:
            pid = os.fork()
        except OSError:  # The calls that are running must not suffer for it.
            os.close(status)
            return
        if pid == 0:
            self.become_child(status, streams)
        self.running[pid] = status
        say(status, f"started {pid}")

    def become_child(self, status: int, streams: List[int]) -> NoReturn:
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            self.control.close()
            self.lessons.inbox.close()
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            for descriptor in [status, self.woken, self.wake, *streams, *self.running.values()]:
                os.close(descriptor)
            child.run(self.importer, self.lessons)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)  # A child must never return into the server's loop.

    def reap(self) -> None:
        while self.running:
            pid, outcome = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            if pid not in self.running:  # A wrapper has left it behind.
                continue
            code = -os.WTERMSIG(outcome) if os.WIFSIGNALED(outcome) else os.WEXITSTATUS(outcome)
            status = self.running.pop(pid)
            say(status, f"exited {code}")
            os.close(status)

    def kill_children(self) -> None:
        """Kills the session of each running call. As with a command, a daemon that has left it is spared."""
        if not self.running:
            return
        others = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        for pid in [*self.running, *others]:
            try:
                if os.getsid(pid) in self.running:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
            except OSError:  # It has ended meanwhile.
                pass


def say(status: int, text: str) -> None:
    try:
        os.write(status, text.encode())
    except OSError:  # The call has been given up.
        pass


def preload_locale() -> None:
    """Every module turns to the user's locale, whose dozen files the C library reads only once."""
    before = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "")
    except locale.Error:  # The module will choose another.
        return
    locale.setlocale(locale.LC_ALL, before)


def main() -> None:
    program, payload = sys.argv[1:]
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, CONTROL)
    control.set_inheritable(False)
    surroundings = Surroundings(program, sys.path[1:])
    importer = Importer(payload)
    importer.install()
    __import__("ansible.module_utils.basic")
    if threading.active_count() > 1:  # Something in site-packages has started one, and no child would have it.
        os._exit(1)
    preload_locale()
    gc.collect()
    server = Server(control, surroundings, importer)
    # A supervisor may send this to every process of the executor's service.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    say(CONTROL, f"ready {os.getpid()}")
    try:
        server.serve()
    finally:
        server.kill_children()
    os._exit(0)  # Nothing here needs an orderly end, and the executor is waiting.
