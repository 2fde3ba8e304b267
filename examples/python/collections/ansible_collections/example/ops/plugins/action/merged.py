"""Renders YAML templates, lays each over the ones before it, and hands the result to copy."""

from __future__ import annotations

from typing import Any

import yaml
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template
from ansible.utils.vars import merge_hash

from ..plugin_utils.delegation import run_action


class ActionModule(ActionBase):  # type: ignore[misc]
    _VALID_ARGS = frozenset(("sources", "dest", "mode"))

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = dict(self._task.args)
        settings: dict[str, Any] = {}
        for name in args.pop("sources"):
            settings = merge_hash(settings, self.render(name))
        args["content"] = yaml.safe_dump(settings)
        return run_action(self, "ansible.legacy.copy", args, task_vars)

    def render(self, name: str) -> dict[str, Any]:
        text = self._loader.get_text_file_contents(self._find_needle("templates", name))
        settings = yaml.safe_load(str(self._templar.template(trust_as_template(text))))
        if not isinstance(settings, dict):
            raise AnsibleActionFail(f"{name} does not render to a map")
        return settings
