"""Replaces the methods by which ActionBase reaches a node, for every action, Ansible's own included."""

from __future__ import annotations

import os
import shlex
from typing import Any

import ansible.plugins.action
from ansible.plugins.action import ActionBase

from . import runtime, values


def becomes(action: Any) -> bool:
    return bool(action._connection.become)


def call(action: Any, verb: str, name: str, args: dict[str, Any], **details: Any) -> dict[str, Any]:
    """The action's copy of the task decides, since plugins change it, as to run a step for real."""
    environment: dict[str, Any] = {}
    for layer in action._task.environment or []:
        environment.update(action._templar.template(layer))
    result: dict[str, Any] = values.ask(
        verb,
        name=name,
        args=args,
        check=bool(action._task.check_mode),
        diff=bool(action._task.diff),
        become=becomes(action),
        environment=environment,
        **details,
    )
    result.setdefault("invocation", {"module_args": dict(args)})
    return result


def _execute_module(
    self: Any,
    module_name: str | None = None,
    module_args: dict[str, Any] | None = None,
    tmp: str | None = None,
    task_vars: object = None,
    persist_files: bool = False,
    delete_remote_tmp: bool | None = None,
    wrap_async: bool = False,
    ignore_unknown_opts: bool = False,
) -> dict[str, Any]:
    if self._task.check_mode and not self._supports_check_mode:
        raise runtime.PluginError("check mode is not supported for this operation")
    args = self._task.args if module_args is None else module_args
    name = module_name or self._task.action
    return call(self, "module", name, args, background=bool(wrap_async), lenient=ignore_unknown_opts)


def _low_level_execute_command(
    self: Any,
    cmd: str,
    sudoable: bool = True,
    in_data: bytes | str | None = None,
    executable: str | None = None,
    encoding_errors: str = "replace",
    chdir: str | None = None,
) -> dict[str, Any]:
    if chdir:
        cmd = f"cd {chdir} && {cmd}"
    raw = self._connection.run(cmd, in_data, become=sudoable and becomes(self), executable=executable)
    result = {"rc": raw["rc"]}
    for name in ("stdout", "stderr"):
        text = raw[name].decode("utf-8", "surrogateescape")
        result[name] = runtime.distrust(text)
        result[name + "_lines"] = [runtime.distrust(line) for line in text.splitlines()]
    return result


def _early_needs_tmp_path(self: Any) -> bool:
    self._connection._shell.wanted = getattr(self, "TRANSFERS_FILES", False)
    return False


def _make_tmp_path(self: Any, remote_user: str | None = None) -> str:
    path: str = values.ask("make_directory")
    self._connection._shell.tmpdir = path
    return path


def _remove_tmp_path(self: Any, tmp_path: str | None, force: bool = False) -> None:
    shell = self._connection._shell
    path = tmp_path or shell.made
    if path:
        values.ask("remove_directory", path=path, force=force)
    if path == shell.made:
        shell.tmpdir = None


def _fixup_perms2(self: Any, remote_paths: list[str], remote_user: str | None = None, execute: bool = True) -> object:
    """A temporary directory belongs to the user who runs the modules, so no rights need be handed on."""
    if execute:
        result = self._low_level_execute_command("chmod u+x " + " ".join(shlex.quote(path) for path in remote_paths))
        if result["rc"] != 0:
            raise runtime.PluginError("Failed to set execute bit on remote files: " + result["stderr"])
    return remote_paths


def cleanup(self: Any, force: bool = False) -> None:
    """muster removes the temporary directories, also after a crash."""


class NativeAction(ActionBase):  # type: ignore[misc]
    """Stands for an action of Ansible's that muster has itself."""

    name = ""

    def run(self, tmp: str | None = None, task_vars: object = None) -> dict[str, Any]:
        return call(self, "action", self.name, self._task.args, trusting=True, variables=task_vars)


def is_ansibles_own(path: str | None) -> bool:
    return bool(path) and os.path.dirname(str(path)) == os.path.dirname(ansible.plugins.action.__file__)


def install() -> None:
    for method in (
        _execute_module,
        _low_level_execute_command,
        _early_needs_tmp_path,
        _make_tmp_path,
        _remove_tmp_path,
        _fixup_perms2,
        cleanup,
    ):
        setattr(ActionBase, method.__name__, method)

    loader = runtime.plugin_loaders.action_loader
    load = loader.get

    def get(name: str, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("class_only"):
            found = loader.find_plugin_with_context(name, collection_list=kwargs.get("collection_list"))
            short = name.rpartition(".")[2]
            if found.resolved and is_ansibles_own(found.plugin_resolved_path) and values.ask("is_native", name=short):
                kwargs.pop("collection_list", None)
                action = NativeAction(*args, **kwargs)
                action.name = action._load_name = "ansible.builtin." + short
                return action
        return load(name, *args, **kwargs)

    loader.get = get
