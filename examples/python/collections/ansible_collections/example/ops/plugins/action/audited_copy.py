"""Runs copy, and appends a line to a file on the control plane for each change that it makes."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.delegation import run_action


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = dict(self._task.args)
        trail = args.pop("trail")
        result = run_action(self, "ansible.legacy.copy", args, task_vars)
        if result.get("changed") and not result.get("failed") and not self._task.check_mode:
            host = (task_vars or {})["inventory_hostname"]
            record = {"host": host, "dest": args["dest"], "checksum": result["checksum"]}
            # One write to a file that is open for appending stays whole, however many hosts run at once.
            with open(trail, "a") as records:
                records.write(json.dumps(record) + "\n")
        return result
