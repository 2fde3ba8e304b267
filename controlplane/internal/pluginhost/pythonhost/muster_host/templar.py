"""The templar of actions and lookups. It has muster render, so a template means the same in a plugin as in a task."""

from __future__ import annotations

import ast
import collections.abc
import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import ansible.template

from . import environment, runtime, values

# SYNTAX names the settings of a Jinja environment that a plugin may change.
SYNTAX = (
    "variable_start_string",
    "variable_end_string",
    "block_start_string",
    "block_end_string",
    "comment_start_string",
    "comment_end_string",
    "newline_sequence",
    "trim_blocks",
    "lstrip_blocks",
)
# WITHOUT_EFFECT names those that Ansible itself overrules.
WITHOUT_EFFECT = ("environment_class", "keep_trailing_newline")
AnsibleTemplar = ansible.template.Templar


class Templar(AnsibleTemplar):  # type: ignore[misc,valid-type]
    def __init__(self, loader: Any, variables: Any) -> None:
        self.loader = loader
        self.variables = variables
        self.syntax: dict[str, Any] = {}
        self.search: list[str] = []

    @property
    def available_variables(self) -> Any:
        return self.variables

    @available_variables.setter
    def available_variables(self, variables: Any) -> None:
        self.variables = variables

    _available_variables = available_variables

    def set_available_variables(self, variables: Any) -> None:
        self.variables = variables

    @property
    def _loader(self) -> Any:
        return self.loader

    @property
    def basedir(self) -> str:
        return str(self.loader.get_basedir())

    @property
    def _engine(self) -> Any:
        return Engine(self)

    @functools.cached_property
    def environment(self) -> Any:
        made = environment.new_environment(self.search or [self.basedir])
        vars(made).update(self.syntax)
        return made

    def settings(self) -> tuple[dict[str, Any], list[str]]:
        """Returns the syntax and the search path, as the plugin may have changed them through the environment."""
        if "environment" not in vars(self):
            return dict(self.syntax), list(self.search)
        syntax = {name: getattr(self.environment, name) for name in SYNTAX}
        return syntax, as_paths(self.environment.loader.searchpath)

    def copy_with_new_env(self, searchpath: Any = None, available_variables: Any = None, **overrides: Any) -> Templar:
        twin = Templar(self.loader, self.variables if available_variables is None else available_variables)
        twin.syntax, twin.search = self.settings()
        twin.syntax.update(known_overrides(overrides))
        if searchpath is not None:
            twin.search = as_paths(searchpath)
        return twin

    @contextlib.contextmanager
    def set_temporary_context(self, **changes: Any) -> Iterator[None]:
        earlier = self.__dict__
        self.__dict__ = self.copy_with_new_env(**changes).__dict__
        try:
            yield
        finally:
            self.__dict__ = earlier

    def template(
        self,
        variable: Any,
        convert_bare: bool = False,
        preserve_trailing_newlines: bool = True,
        escape_backslashes: bool = True,
        fail_on_undefined: bool | None = True,
        overrides: dict[str, Any] | None = None,
        convert_data: bool = True,
        disable_lookups: bool = False,
        **_older: object,
    ) -> Any:
        if convert_bare and self.names_variable(variable):
            return self.evaluate_expression(variable)
        syntax, search = self.settings()
        syntax.update(known_overrides(overrides or {}))
        if not isinstance(variable, collections.abc.Collection):
            return variable
        if isinstance(variable, str) and not self.is_possibly_template(variable, overrides):
            return variable
        try:
            result = values.ask(
                "template",
                trusting=True,
                value=variable,
                variables=self.variables,
                syntax=syntax,
                search=search,
                escape_backslashes=escape_backslashes,
                keep_newlines=preserve_trailing_newlines,
                as_text=not runtime.TAGGED and not convert_data,
                no_lookups=not runtime.TAGGED and disable_lookups,
            )
        except runtime.UndefinedError:
            if fail_on_undefined is False:
                return variable
            raise
        return as_literal(result) if convert_data and not runtime.TAGGED else result

    def do_template(self, data: Any, preserve_trailing_newlines: bool = True, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("convert_data", False)
        return self.template(data, False, preserve_trailing_newlines, *args, **kwargs)

    def names_variable(self, text: object) -> bool:
        if not isinstance(text, str) or self.is_possibly_template(text):
            return False
        return "|" in text or text.split(".")[0].split("[")[0] in self.variables

    def evaluate_expression(
        self, expression: str, local_variables: dict[str, Any] | None = None, escape_backslashes: bool = True
    ) -> Any:
        return values.ask(
            "evaluate", trusting=True, expression=expression, variables=self.variables, locals=local_variables
        )

    def resolve_variable_expression(self, expression: str, local_variables: dict[str, Any] | None = None) -> Any:
        # Names alone can run nothing, so they need no trust.
        if not all(part.isidentifier() for part in expression.split(".")):
            raise runtime.PluginError(f"Invalid variable expression: {expression}")
        return self.evaluate_expression(runtime.trust(expression), local_variables)

    def evaluate_conditional(self, conditional: str | bool) -> bool:
        if isinstance(conditional, bool):
            return conditional
        return bool(values.ask("evaluate", trusting=True, expression=conditional, variables=self.variables, test=True))

    def is_possibly_template(self, data: object, overrides: dict[str, Any] | None = None) -> bool:
        syntax = {**self.settings()[0], **known_overrides(overrides or {})}
        openings = (
            syntax.get("variable_start_string", "{{"),
            syntax.get("block_start_string", "{%"),
            syntax.get("comment_start_string", "{#"),
        )
        return isinstance(data, str) and (data.startswith("#jinja2:") or any(tag in data for tag in openings))

    def is_template(self, data: object) -> bool:
        if isinstance(data, str):
            return self.is_possibly_template(data) and runtime.is_trusted(data, True)
        if isinstance(data, dict):
            return self.is_template(list(data.values()))
        return isinstance(data, (list, tuple)) and any(self.is_template(item) for item in data)

    templatable = is_template


class Engine:
    """What Ansible's own plugins use beneath a templar. muster renders for them too."""

    def __init__(self, templar: Templar) -> None:
        self.templar = templar

    def template(self, variable: Any, *, options: Any = None, **rest: Any) -> Any:
        if rest:
            return self.own().template(variable, **rest, **({"options": options} if options else {}))
        if options is None:
            return self.templar.template(variable)
        return self.templar.template(
            variable,
            preserve_trailing_newlines=options.preserve_trailing_newlines,
            escape_backslashes=options.escape_backslashes,
            overrides={name: getattr(options.overrides, name) for name in SYNTAX},
        )

    def own(self) -> Any:
        return AnsibleTemplar(self.templar.loader, self.templar.variables)._engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own(), name)


def as_literal(result: Any) -> Any:
    """Before ansible-core 2.19, text that spells a list, a map or a boolean becomes one."""
    if not isinstance(result, str) or not (result.startswith(("[", "{")) or result in ("True", "False")):
        return result
    try:
        literal = ast.literal_eval(result)
    except (ValueError, SyntaxError, TypeError):
        return result
    # Braces in it may be a node's, and would count as trusted once they lie in a new string.
    return result if runtime.TAG_OPENING.search(repr(literal)) else literal


def as_paths(paths: Any) -> list[str]:
    if isinstance(paths, (str, os.PathLike)):
        return [os.path.abspath(paths)]
    # Jinja never reaches the later entries of many a plugin's list, so they may be anything.
    return [path for entry in paths or [] for path in as_paths(entry)]


def known_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    given = {name: setting for name, setting in overrides.items() if setting is not None and name not in WITHOUT_EFFECT}
    for name in given:
        if name not in SYNTAX:
            raise runtime.PluginError(f"muster's templates have no setting {name}")
    return given
