"""Actions."""

from __future__ import annotations

import functools
from typing import Any

from ansible.errors import AnsibleAction, AnsibleActionSkip, AnsibleConnectionFailure
from ansible.playbook.loop_control import LoopControl
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task as AnsibleTask

from . import connection, primitives, runtime, values
from .templar import Templar


class Role:
    """What actions read of a task's role."""

    def __init__(self, described: dict[str, Any]) -> None:
        self._role_name: str = described["name"]
        self._role_path = described["path"]
        self._role_collection = described["collection"]
        self.described = described

    def get_default_vars(self, dep_chain: object = None) -> Any:
        return self.described["defaults"]

    def get_vars(self, *_args: object, **_kwargs: object) -> Any:
        return self.described["vars"]

    def get_role_params(self, dep_chain: object = None) -> Any:
        return self.described["params"]

    def get_name(self, include_role_fqcn: bool = True) -> str:
        if include_role_fqcn and self._role_collection:
            return f"{self._role_collection}.{self._role_name}"
        return self._role_name


class Play:
    """What actions read of a task's play."""

    def __init__(self, variables: Any) -> None:
        self.variables = variables

    @property
    def name(self) -> str:
        return str(self.variables["ansible_play_name"])

    @property
    def hosts(self) -> Any:
        return self.variables["ansible_play_hosts_all"]

    def get_name(self) -> str:
        return self.name


class Block:
    """Stands for what lies between a task and its play. The task's keywords hold all that it inherits."""

    def __init__(self, play: Play) -> None:
        self._play = play

    def copy(self, *_args: object, **_kwargs: object) -> Block:
        return self


class Task(AnsibleTask):  # type: ignore[misc]
    # A process runs one task, so its copies can share what Ansible does not copy.
    described: dict[str, Any] = {"resolved_action": ""}

    def get_search_path(self) -> list[str]:
        return list(self.described["search"])

    def get_vars(self) -> Any:
        return self.described["own"]["vars"].copy()

    def get_play(self) -> Play:
        play: Play = self._parent._play
        return play

    def get_dep_chain(self) -> list[Role] | None:
        return [self._role] if self._role else None

    def get_path(self) -> str:
        return str(self.described["position"])

    @property
    def resolved_action(self) -> str:
        return str(self.described["resolved_action"])

    @resolved_action.setter
    def resolved_action(self, _name: str) -> None:
        """Older releases set it as they make a task."""


class Prepared:
    """What all uses of a plugin start from. It is made once, before they are forked."""

    def __init__(self) -> None:
        primitives.install()
        self.task = Task()
        self.task._finalized = self.task._squashed = True
        self.task.copy()  # It fills the class's caches.
        self.play_context = PlayContext()
        self.shell = connection.new_shell()
        for name in ("copy", "template", "ansible.legacy.copy", "ansible.builtin.copy"):
            runtime.plugin_loaders.action_loader.find_plugin_with_context(name)


@functools.lru_cache(None)
def prepared() -> Prepared:
    return Prepared()


def prepare(name: str) -> None:
    prepared()
    runtime.find_class("action", name)


def new_action(name: str, details: dict[str, Any]) -> Any:
    Task.described = details
    task = prepared().task
    for keyword, setting in details["keywords"].items():
        setattr(task, keyword, setting)
    task._uuid = details["id"]
    if details["loops"]:
        task.loop_control = LoopControl()
        task.loop_control.loop_var = details["variables"]["ansible_loop_var"]
    task._role = Role(details["role"]) if details["role"] else None
    task._parent = Block(Play(details["variables"]))

    route = details["route"]
    play_context = prepared().play_context
    play_context.connection = route["connection"]
    play_context.remote_addr = route["host"]
    play_context.port = route["port"]
    play_context.remote_user = route["remote_user"]
    play_context.private_key_file = route["private_key_file"]
    for keyword in ("check_mode", "diff", "no_log", "become", "become_user", "become_method"):
        setattr(play_context, keyword, details["keywords"][keyword])

    loader = task._loader = runtime.new_loader(details["basedir"])
    return runtime.plugin_loaders.action_loader.get_with_context(
        name,
        task=task,
        connection=connection.Connection(play_context, prepared().shell, route),
        play_context=play_context,
        loader=loader,
        templar=Templar(loader, details["variables"]),
        shared_loader_obj=runtime.plugin_loaders,
    ).object


def run(name: str, details: dict[str, Any]) -> values.Wire:
    """Returns how the action ended, and its result."""
    action = new_action(name, details)
    try:
        if action._task.async_val and not action._supports_async:
            raise runtime.PluginError("it does not support async")
        ending, result = "returned", action.run(task_vars=details["variables"])
    except AnsibleAction as error:
        ending, result = "raised", dict(error.result)
        if isinstance(error, AnsibleActionSkip) or not result.get("failed"):
            ending = "returned"
    except AnsibleConnectionFailure as error:
        ending, result = "unreachable", {"msg": str(error)}
    finally:
        action.cleanup()
        action._loader.cleanup_all_tmp_files()
    if not isinstance(result, dict):
        raise runtime.PluginError(f"it returned {type(result).__name__} in place of a dict")
    if action._task.no_log:
        result["_ansible_no_log"] = True
    return [ending, values.encode(result)]
