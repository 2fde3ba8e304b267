"""A Jinja environment for the plugins that ask for one. Its filters and tests are those of muster's templates."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, Callable

import jinja2
import jinja2.nativetypes

from . import runtime, values


class Functions(dict):  # type: ignore[type-arg]
    """The filters or the tests, each found when it is first named."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def __contains__(self, name: object) -> bool:
        if not dict.__contains__(self, name) and values.ask("has", kind=self.kind, name=name):
            self[name] = functools.partial(apply, self.kind, name)
        return dict.__contains__(self, name)

    def __missing__(self, name: str) -> Callable[..., Any]:
        if name not in self:
            raise KeyError(name)
        function: Callable[..., Any] = self[name]
        return function

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default


def apply(kind: str, name: object, operand: object, /, *args: object, **kwargs: object) -> Any:
    return values.ask("apply", kind=kind, name=name, operand=operand, args=args, kwargs=kwargs)


def look_up(name: str, *terms: object, **options: object) -> Any:
    return apply("function", "lookup", None, name, *terms, **options)


def join_nodes(values: Iterable[Any]) -> Any:
    """Keeps the type of a lone expression, and as Ansible does, never reads text as a literal."""
    parts = [node for node in values if node is not None]
    if len(parts) == 1 and not isinstance(parts[0], jinja2.Undefined):
        return parts[0]
    return "".join(str(part) for part in parts) if parts else None


class TypedEnvironment(jinja2.nativetypes.NativeEnvironment):
    concat = staticmethod(join_nodes)


class TypedTemplate(jinja2.nativetypes.NativeTemplate):
    environment_class = TypedEnvironment


TypedEnvironment.template_class = TypedTemplate


def new_environment(search: list[str]) -> jinja2.Environment:
    kind = TypedEnvironment if runtime.TAGGED else jinja2.Environment
    environment = kind(loader=jinja2.FileSystemLoader(search), undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters = Functions("filter")
    environment.tests = Functions("test")
    query = functools.partial(look_up, wantlist=True)
    environment.globals.update(lookup=look_up, query=query, q=query)
    return environment


@functools.lru_cache(None)
def shared() -> jinja2.Environment:
    return new_environment([])


def leading_argument(wanted: str, variables: values.Scope) -> object:
    """Returns what pass_environment, pass_context or pass_eval_context asks for."""
    if wanted == "environment":
        return shared()
    context = jinja2.runtime.Context(shared(), variables, None, {})  # type: ignore[arg-type]
    return context if wanted == "context" else context.eval_ctx
