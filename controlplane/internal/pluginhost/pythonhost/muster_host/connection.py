"""The connection of an action. Commands and files go over the executor's stream."""

from __future__ import annotations

import os
from typing import Any

from ansible.errors import AnsibleFileNotFound
from ansible.plugins.connection import ConnectionBase

from . import runtime, values


class Become:
    """What actions read of a become plugin. The executor does its work."""

    pipelining = True
    success = ""

    def __init__(self, method: str, user: str) -> None:
        self.name = self._load_name = method
        self.options = {"become_user": user}

    def get_option(self, name: str, *_args: object, **_kwargs: object) -> str:
        return self.options[name]


def new_shell() -> Any:
    """Returns Ansible's sh plugin, with a temporary directory that is made only if an action asks where it is."""
    shell = runtime.plugin_loaders.shell_loader.get("sh")

    class Shell(type(shell)):  # type: ignore[misc]
        wanted = False
        made: str | None = None

        @property
        def tmpdir(self) -> str | None:
            if self.wanted and self.made is None:
                self.made = values.ask("make_directory")
            return self.made

        @tmpdir.setter
        def tmpdir(self, path: str | None) -> None:
            self.wanted = False
            self.made = path

    shell.set_options()
    shell.executable = "/bin/sh"
    shell.__class__ = Shell
    return shell


class Connection(ConnectionBase):  # type: ignore[misc]
    has_pipelining = True
    transport = "ssh"

    def __init__(self, play_context: Any, shell: Any, route: dict[str, Any]) -> None:
        super().__init__(play_context, None, shell=shell)
        self.transport = self._load_name = route["connection"]
        self.ansible_name = "ansible.builtin." + self.transport
        self.ansible_aliases = [self.ansible_name, self.transport]
        self.host = route["host"]
        self.port = route["port"]
        self.user = route["remote_user"]
        self.route = route
        self._connected = True
        if route["become_user"]:
            self.become = Become(route["become_method"], route["become_user"])

    def get_option(self, option: str, hostvars: object = None) -> Any:
        return self.route[option]

    def has_option(self, option: str) -> bool:
        return option in self.route

    def set_option(self, option: str, value: object) -> None:
        if self.route.get(option) != value:
            raise runtime.PluginError(f"an action cannot change the option {option} of muster's connection")

    def _connect(self) -> Connection:
        return self

    def close(self) -> None:
        """The stream serves other tasks too."""

    def reset(self) -> None:
        values.ask("reset")

    def run(self, command: str, stdin: bytes | str | None, **details: Any) -> dict[str, Any]:
        result: dict[str, Any] = values.ask("command", command=command, stdin=stdin, **details)
        return result

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        # Under Ansible, too, it is the caller that wraps a command in sudo.
        result = self.run(cmd, in_data, become=False)
        return result["rc"], result["stdout"], result["stderr"]

    def put_file(self, in_path: str | bytes, out_path: str | bytes) -> None:
        source = os.path.abspath(os.fsdecode(in_path))
        if not os.path.exists(source):
            raise AnsibleFileNotFound(f"file or module does not exist: {source}")
        values.ask("put", source=source, dest=os.fsdecode(out_path))

    def fetch_file(self, in_path: str | bytes, out_path: str | bytes) -> None:
        values.ask("fetch", source=os.fsdecode(in_path), dest=os.path.abspath(os.fsdecode(out_path)))
