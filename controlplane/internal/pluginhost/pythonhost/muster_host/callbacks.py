"""Callbacks. Each has a process of its own, which makes Ansible's objects of muster's masked events."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any

from ansible.executor import task_result
from ansible.executor.stats import AggregateStats
from ansible.inventory.host import Host
from ansible.playbook import Playbook
from ansible.playbook.handler import Handler
from ansible.playbook.included_file import IncludedFile
from ansible.playbook.play import Play as AnsiblePlay
from ansible.playbook.task import Task as AnsibleTask

from . import channel, runtime, values

WHOLE = {
    "ok": "v2_runner_on_ok",
    "changed": "v2_runner_on_ok",
    "skipped": "v2_runner_on_skipped",
    "failed": "v2_runner_on_failed",
    "unreachable": "v2_runner_on_unreachable",
}
ITEM = {
    "ok": "v2_runner_item_on_ok",
    "changed": "v2_runner_item_on_ok",
    "skipped": "v2_runner_item_on_skipped",
    "failed": "v2_runner_item_on_failed",
    "unreachable": "v2_runner_item_on_failed",
}


class Placed:
    """A task or a play that knows its place and its names without the files that it came from."""

    position = ""
    action: str

    def get_path(self) -> str:
        return self.position

    @property
    def resolved_action(self) -> str:
        return self.action

    @resolved_action.setter
    def resolved_action(self, _name: str) -> None:
        """Older releases set it as they make a task."""


class Task(Placed, AnsibleTask):  # type: ignore[misc]
    pass


class HandlerTask(Placed, Handler):  # type: ignore[misc]
    pass


class Play(Placed, AnsiblePlay):  # type: ignore[misc]
    pass


class Role:
    def __init__(self, name: str) -> None:
        self._role_name = name

    def get_name(self, include_role_fqcn: bool = True) -> str:
        return self._role_name


class VariableManager:
    """Knows only the variables that events tell of."""

    def __init__(self, play: str, hosts: list[str]) -> None:
        self.extra_vars: dict[str, Any] = {}
        self.known = {"ansible_play_name": play, "ansible_play_batch": hosts, "ansible_play_hosts": hosts}

    def get_vars(self, play: object = None, host: Any = None, *_args: object, **_kwargs: object) -> dict[str, Any]:
        own = {"inventory_hostname": host.name} if host else {}
        known = {**self.known, **own, "ansible_play_hosts_all": self.known["ansible_play_hosts"], "hostvars": {}}
        return {**known, "vars": known}


class Dispatcher:
    """Calls the methods of one callback."""

    def __init__(self, name: str, plugin: Any) -> None:
        self.name = name
        self.plugin = plugin
        self.loader = runtime.new_loader()
        # latest is the task that has started last, and tries counts those that a host has failed.
        self.latest: dict[str, Any] | None = None
        self.tries: dict[tuple[int, str], int] = {}
        self.tasks: dict[int, Any] = {}
        self.hosts: dict[str, Any] = {}
        self.items: dict[tuple[int, str], list[dict[str, Any]]] = {}
        self.complained: set[str] = set()

    def call(self, method: str, *args: object, **kwargs: object) -> None:
        for name in (method, "v2_on_any"):
            if getattr(self.plugin, "disabled", False):
                return
            try:
                getattr(self.plugin, name)(*args, **kwargs)
            except Exception as error:
                if name not in self.complained:
                    channel.say("warning", f"the callback {self.name} failed in {name}: {runtime.describe(error)}")
                self.complained.add(name)

    def host(self, name: str) -> Any:
        if name not in self.hosts:
            self.hosts[name] = Host(name)
        return self.hosts[name]

    def task(self, described: dict[str, Any]) -> Any:
        if described["id"] not in self.tasks:
            task = HandlerTask() if described["handler"] else Task()
            task.name = described["name"].removeprefix(described["role"] + " : ")
            task._role = Role(described["role"]) if described["role"] else None
            task._finalized = task._squashed = True
            task.action = described["action"]
            task.args = {}
            task.position = described["position"]
            task._loader = self.loader
            self.tasks[described["id"]] = task
        return self.tasks[described["id"]]

    def send_result(self, method: str, event: dict[str, Any], data: dict[str, Any], **kwargs: object) -> None:
        task = self.task(event["task"])
        task.delegate_to = event.get("delegate") or None
        task.check_mode = event.get("predicted", False)
        if task.delegate_to:
            data["_ansible_delegated_vars"] = {"ansible_host": task.delegate_to}
        kind = task_result.CallbackTaskResult if runtime.TAGGED else task_result.TaskResult
        fields = {"name": task.name, "action": task.action, "ignore_errors": event.get("ignored"), "args": {}}
        result = kind(self.host(event["host"]), task, dict(data), fields)
        self.plugin._current_task_result = result
        self.call(method, result, **kwargs)
        self.plugin._current_task_result = None

    def on_playbook(self, event: dict[str, Any]) -> None:
        playbook = Playbook(self.loader)
        playbook._file_name = event["path"]
        playbook._basedir = os.path.dirname(os.path.abspath(event["path"]))
        self.call("v2_playbook_on_start", playbook)

    def on_play(self, event: dict[str, Any]) -> None:
        play = Play()
        play.name = event["name"]
        play.strategy = "free" if event["free"] else "linear"
        play.check_mode = event["check"]
        play._loader = self.loader
        play._variable_manager = VariableManager(event["name"], event["hosts"])
        self.call("v2_playbook_on_play_start", play)
        if not event["hosts"]:
            self.call("v2_playbook_on_no_hosts_matched")

    def on_task(self, event: dict[str, Any]) -> None:
        self.latest = event["task"]
        task = self.task(event["task"])
        if event["task"]["handler"]:
            self.call("v2_playbook_on_handler_task_start", task)
        else:
            self.call("v2_playbook_on_task_start", task, is_conditional=False)

    def on_result(self, event: dict[str, Any]) -> None:
        task, status, data = self.task(event["task"]), event["status"], event["values"]
        key = event["task"]["id"], event["host"]
        self.tries.pop(key, None)
        if key not in self.items:
            self.call("v2_runner_on_start", self.host(event["host"]), task)
        if event["speaks"]:
            data["_ansible_verbose_always"] = True
        if event["diffs"]:
            data["diff"] = [{"prepared": text} for text in event["diffs"]]
            self.send_result("v2_on_file_diff", event, data)
        if event["part"] == "item":
            data["_ansible_item_label"] = event["label"]
            self.items.setdefault(key, []).append(
                {**data, "failed": status == "failed", "skipped": status == "skipped"}
            )
            task.loop = None
            self.send_result(ITEM[status], event, data)
            return
        items = self.items.pop(key, [])
        if event["part"] == "summary":
            data["results"] = items
            task.loop = [item["_ansible_item_label"] for item in items]
        extra = {"ignore_errors": event["ignored"]} if status == "failed" else {}
        self.send_result(WHOLE[status], event, data, **extra)
        for name in event["notified"]:
            handler = HandlerTask()
            handler.name = name
            self.call("v2_playbook_on_notify", handler, self.host(event["host"]))

    def on_retry(self, event: dict[str, Any]) -> None:
        key = event["task"]["id"], event["host"]
        tries = self.tries[key] = self.tries.get(key, 0) + 1
        self.send_result("v2_runner_retry", event, {"retries": tries + event["left"], "attempts": tries})

    def on_include(self, event: dict[str, Any]) -> None:
        labels = {"_ansible_item_label": event["label"]} if event["label"] else {}
        included = IncludedFile(event["name"], {}, labels, self.task(self.latest) if self.latest else Task())
        for name in event["hosts"]:
            if self.latest:
                data = {"changed": False, "include": event["name"], "include_args": {}}
                self.send_result("v2_runner_on_ok", {"task": self.latest, "host": name}, data)
            included.add_host(self.host(name))
        self.call("v2_playbook_on_include", included)

    def on_recap(self, event: dict[str, Any]) -> None:
        stats = AggregateStats()
        for host, counts in event["hosts"].items():
            stats.processed[host] = 1
            for name, count in counts.items():
                if count:
                    getattr(stats, name)[host] = count
        stats.custom = event["custom"]
        self.call("v2_playbook_on_stats", stats)


def load(name: str, details: dict[str, Any]) -> Any:
    """Returns None for a callback that Ansible would not run."""
    plugin_class = runtime.find_class("callback", name)
    if not details["stdout"]:
        waits = getattr(
            plugin_class, "CALLBACK_NEEDS_ENABLED", getattr(plugin_class, "CALLBACK_NEEDS_WHITELIST", False)
        )
        if getattr(plugin_class, "CALLBACK_TYPE", "") == "stdout" or (waits and not details["enabled"]):
            return None
    plugin = runtime.plugin_loaders.callback_loader.get(name)
    if hasattr(plugin, "_init_callback_methods"):
        plugin._init_callback_methods()
    plugin.set_options()
    return plugin


def run(name: str, details: dict[str, Any]) -> None:
    printed = io.StringIO()

    def write(message: str, stderr: bool) -> None:
        if stderr:
            runtime.show(message, stderr)
        else:
            sys.stdout.write(message if message.endswith("\n") else message + "\n")

    def exchange() -> Any:
        text = printed.getvalue()
        printed.seek(0)
        printed.truncate()
        return values.ask("events", printed=text)

    runtime.route_display(write)
    runtime.Display().columns = 79
    with contextlib.redirect_stdout(printed):
        plugin = load(name, details)
        if plugin is None:
            return
        dispatcher = Dispatcher(name, plugin)
        # No events end the run.
        for events in iter(exchange, []):
            for event in events:
                getattr(dispatcher, "on_" + event["kind"])(event)
