"""Lets an action hand its work to another one."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


def run_action(caller: ActionBase, name: str, args: dict[str, Any], task_vars: dict[str, Any] | None) -> dict[str, Any]:
    task = caller._task.copy()
    task.args = args
    action = caller._shared_loader_obj.action_loader.get(
        name,
        task=task,
        connection=caller._connection,
        play_context=caller._play_context,
        loader=caller._loader,
        templar=caller._templar,
        shared_loader_obj=caller._shared_loader_obj,
    )
    result: dict[str, Any] = action.run(task_vars=task_vars)
    return result
