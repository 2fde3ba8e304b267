"""Takes a snapshot of a file, runs a command that migrates it, and puts the snapshot back if that fails."""

from __future__ import annotations

import shlex
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleActionSkip
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):  # type: ignore[misc]
    _VALID_ARGS = frozenset(("path", "command", "done"))
    TRANSFERS_FILES = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = self._task.args
        if self._low_level_execute_command(args["done"])["rc"] == 0:
            return {"changed": False}
        if self._task.check_mode:
            raise AnsibleActionSkip("only running the migration tells what it changes")

        shell = self._connection._shell
        snapshot = shell.join_path(shell.tmpdir, "snapshot")
        self.copy_on_node(args["path"], snapshot)
        command = {"_raw_params": args["command"], "_uses_shell": True}
        migration = self._execute_module("ansible.legacy.command", command, task_vars=task_vars)
        if migration["rc"] == 0:
            return {"changed": True}
        self.copy_on_node(snapshot, args["path"])
        raise AnsibleActionFail("the migration failed: " + migration["stderr"], result={"rolled_back": True})

    def copy_on_node(self, source: str, dest: str) -> None:
        result = self._low_level_execute_command(f"cp -p {shlex.quote(source)} {shlex.quote(dest)}")
        if result["rc"] != 0:
            raise AnsibleActionFail(f"{source} could not be copied: {result['stderr']}")
