"""Values as they cross to muster and back. What JSON would lose is an object with one key, its tag.

A variable stays in muster until a plugin reads it, so that one which is undefined, or which runs a lookup, matters
only if it is used.
"""

from __future__ import annotations

import base64
import collections.abc
import copy
import datetime
import numbers
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from . import channel, runtime

Wire = Any

# accepts_undefined is set while a plugin runs that reads undefined items without failing.
accepts_undefined = True
# keeps_tuples is set while a result is encoded that a template goes on with. Elsewhere they become lists.
keeps_tuples = False
# lent maps the id of each undefined value that muster has sent to its number there, and keeps it alive.
lent: dict[int, tuple[int, object]] = {}


class Waiting:
    """An item that muster has yet to render."""

    def __init__(self, reference: Wire) -> None:
        self.reference = reference


class Failure:
    """An item that could not be rendered. It is an error only to the code that reads it."""

    def __init__(self, message: str) -> None:
        self.message = message


ABSENT = object()


def ask(verb: str, trusting: bool = False, **details: object) -> Any:
    """Trusting says that text counts as a template by default, in the releases of Ansible that have no tags."""
    assert channel.current
    global keeps_tuples
    # A generator may ask while it is being encoded.
    earlier, keeps_tuples = keeps_tuples, False
    try:
        question = encode(details, trusting)
    finally:
        keeps_tuples = earlier
    outcome, body = channel.current.ask([verb, question])
    if outcome == "undefined":
        raise runtime.UndefinedError(body)
    if outcome == "refused":
        raise runtime.PluginError(body)
    return body


def checked(item: Any) -> Any:
    if isinstance(item, Failure):
        raise runtime.PluginError(item.message)
    if not accepts_undefined and isinstance(item, runtime.Undefined):
        item._fail_with_undefined_error()
    return item


class LazyDict(dict):  # type: ignore[type-arg]
    """A map of which some items wait in muster. It is a dict, since plugins test for that."""

    def list_all(self) -> None:
        """Makes sure that every key is stored."""

    def fetch(self, keys: Iterable[Any]) -> None:
        waiting = [key for key in keys if isinstance(dict.get(self, key), Waiting)]
        if waiting:
            items = ask("force", items=[dict.get(self, key) for key in waiting])
            for key, item in zip(waiting, items):
                dict.__setitem__(self, key, item)

    def plain(self) -> dict[Any, Any]:
        self.list_all()
        self.fetch(dict.keys(self))
        return {key: checked(item) for key, item in dict.items(self)}

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            raise KeyError(key)
        self.fetch([key])
        return checked(dict.__getitem__(self, key))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        if key not in self and default is not ABSENT:
            return default
        item = self[key]
        del self[key]
        return item

    def popitem(self) -> tuple[Any, Any]:
        self.list_all()
        key = next(reversed(dict.keys(self)))
        return key, self.pop(key)

    def __iter__(self) -> Iterator[Any]:
        # Without this, dict() and update() would copy the stored items as they are.
        self.list_all()
        return dict.__iter__(self)

    def __len__(self) -> int:
        self.list_all()
        return dict.__len__(self)

    def keys(self) -> Any:
        self.list_all()
        return dict.keys(self)

    def items(self) -> Any:
        return self.plain().items()

    def values(self) -> Any:
        return self.plain().values()

    def copy(self) -> Any:
        twin = type(self).__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self)))
        dict.update(twin, dict.items(self))
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = self.copy()
        for key, item in dict.items(self):
            if not isinstance(item, (Waiting, runtime.Undefined)):
                dict.__setitem__(twin, key, copy.deepcopy(item, memo))
        return twin

    def __reduce_ex__(self, _protocol: object) -> Any:
        return dict, (self.plain(),)

    def __or__(self, other: Any) -> Any:
        twin = self.copy()
        twin.update(other)
        return twin

    def __ror__(self, other: Any) -> Any:
        return {**other, **self.plain()}

    def __eq__(self, other: object) -> bool:
        return self.plain() == (other.plain() if isinstance(other, LazyDict) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(self.plain())


class Variables(LazyDict):
    """The variables of a task, as they are written. Even their names are fetched only when they are needed."""

    def __init__(self, scope: int) -> None:
        # Python's encoder of JSON takes a dict without stored items for an empty one.
        super().__init__(omit=runtime.OMIT)
        self.scope = scope
        self.listed = False
        self.absent: set[str] = set()
        self.removed: set[str] = set()

    def list_all(self) -> None:
        if self.listed:
            return
        for name in ask("names", scope=self.scope):
            if name not in self.removed:
                dict.setdefault(self, name, Waiting([self.scope, name, True]))
        self.listed = True

    def __contains__(self, name: object) -> bool:
        if dict.__contains__(self, name):
            return True
        if not isinstance(name, str) or name in self.absent or name in self.removed:
            return False
        found = ask("item", scope=self.scope, name=name, written=True)
        if found:
            dict.__setitem__(self, name, found[0])
        else:
            self.absent.add(name)
        return bool(found)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        dict.__delitem__(self, name)
        self.removed.add(name)

    def __bool__(self) -> bool:
        return True


class Scope(collections.abc.Mapping):  # type: ignore[type-arg]
    """Variables that are rendered as they are read: hostvars, a host in it, or what a filter's context holds."""

    def __init__(self, scope: int) -> None:
        self.scope = scope
        self.fetched: dict[str, list[Any]] = {}

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        if name not in self.fetched:
            self.fetched[name] = ask("item", scope=self.scope, name=name)
        return bool(self.fetched[name])

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return checked(self.fetched[name][0])

    def __iter__(self) -> Iterator[str]:
        return iter(ask("names", scope=self.scope))

    def __len__(self) -> int:
        return len(ask("names", scope=self.scope))

    def raw_get(self, host: str) -> Any:
        """Returns the variables of a host in hostvars, as they are written."""
        if host not in self:
            return runtime.undefined(f"hostvars[{host!r}] is undefined")
        return Variables(self[host].scope)

    def __deepcopy__(self, _memo: object) -> Scope:
        return self

    def __repr__(self) -> str:
        return repr(dict(self))


def without_lazy_maps(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_lazy_maps(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_lazy_maps(item) for item in value]
    return value


class ForAnsible(collections.abc.Mapping):  # type: ignore[type-arg]
    """Variables as Ansible's own template engine needs them, which renders only what lies in a plain dict."""

    def __init__(self, variables: LazyDict, render: Callable[[dict[str, Any]], Any]) -> None:
        self.variables = variables
        self.render = render

    def __contains__(self, name: object) -> bool:
        return name in self.variables

    def __getitem__(self, name: str) -> Any:
        return self.render({name: without_lazy_maps(self.variables[name])})[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)


def teach_ansible() -> None:
    """Lets a plugin give these variables to a templar of its own, or to one of Ansible's lookups."""
    if not runtime.TAGGED:
        return
    from ansible._internal._templating import _jinja_bits

    own = _jinja_bits._flatten_and_lazify_vars

    def layers(mapping: Any) -> Iterable[Any]:
        if isinstance(mapping, LazyDict):
            return [ForAnsible(mapping, lambda plain: next(iter(own(plain))))]
        if isinstance(mapping, (Scope, ForAnsible)):
            return [mapping]
        found: Iterable[Any] = own(mapping)
        return found

    _jinja_bits._flatten_and_lazify_vars = layers


def teach_yaml() -> None:
    """Lets the dumpers of PyYAML write these types as the maps that they stand for."""
    representer = sys.modules.get("yaml.representer")
    if representer is None:
        return
    for dumper in (representer.SafeRepresenter, representer.Representer):
        for kind in (LazyDict, Variables, Scope):
            dumper.add_representer(kind, lambda self, data: self.represent_dict(dict(data)))


def untag(wire: dict[str, Any]) -> Any:
    """Decodes one object, whose insides are decoded already."""
    ((tag, body),) = wire.items()
    if tag in ("map", "lazy"):
        pairs = zip(body[::2], body[1::2])
        return dict(pairs) if tag == "map" else LazyDict(pairs)
    if tag == "undefined":
        item = runtime.undefined(body[1])
        lent[id(item)] = body[0], item
        return item
    return DECODERS[tag](body)


DECODERS: dict[str, Any] = {
    "trusted": runtime.trust,
    "data": runtime.distrust,
    "text": lambda body: runtime.distrust(base64.b64decode(body).decode("utf-8", "surrogateescape")),
    "bytes": base64.b64decode,
    "float": float,
    "date": datetime.date.fromisoformat,
    "time": datetime.datetime.fromisoformat,
    "tuple": tuple,
    "microseconds": lambda count: datetime.timedelta(microseconds=count),
    "omit": lambda _: runtime.OMIT,
    "waiting": Waiting,
    "failure": Failure,
    "scope": Scope,
    "variables": Variables,
}


def encode_text(text: str, trusting: bool) -> Wire:
    if not runtime.TAGGED and text == runtime.OMIT:
        return {"omit": True}
    try:
        plain = str.encode(text).decode()
    except UnicodeError:
        return {"text": base64.b64encode(str.encode(text, "utf-8", "surrogateescape")).decode()}
    return {"trusted": plain} if runtime.is_trusted(text, trusting) else plain


def encode_pairs(pairs: Iterable[tuple[Any, Any]], trusting: bool) -> Wire:
    flat = []
    for key, item in pairs:
        flat.append(encode_text(str(key), False) if isinstance(key, str) else encode(key))
        flat.append(encode(item, trusting))
    return {"map": flat}


def encode(value: Any, trusting: bool = False) -> Wire:
    if isinstance(value, str):
        return encode_text(value, trusting)
    if value is None or isinstance(value, (bool, int)):
        return value
    if isinstance(value, Variables):
        stored = [(name, item) for name, item in dict.items(value) if not isinstance(item, (Waiting, Failure))]
        return {"variables": [value.scope, encode_pairs(stored, trusting), sorted(value.removed)]}
    if isinstance(value, LazyDict):
        return encode_pairs(dict.items(value), trusting)
    if isinstance(value, Scope):
        return {"scope": value.scope}
    if isinstance(value, runtime.Undefined):
        number, _ = lent.get(id(value), (None, None))
        return {"undefined": [number, str(value._undefined_message)]}
    if isinstance(value, collections.abc.Mapping):
        return encode_pairs(value.items(), trusting)
    if isinstance(value, (list, tuple)):
        items = [encode(item, trusting) for item in value]
        return {"tuple": items} if keeps_tuples and isinstance(value, tuple) else items
    return encode_rare(value, trusting)


def encode_rare(value: Any, trusting: bool) -> Wire:
    if value is runtime.OMIT:
        return {"omit": True}
    if isinstance(value, Waiting):
        return {"waiting": value.reference}
    if isinstance(value, Failure):
        return {"failure": value.message}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, numbers.Real):
        return {"float": repr(float(value))}
    if isinstance(value, datetime.date):
        return {"time" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, datetime.timedelta) and keeps_tuples:
        return {"microseconds": value // datetime.timedelta(microseconds=1)}
    ciphertext = runtime.ciphertext_of(value)
    if ciphertext is not None:
        return {"vault": ciphertext}
    lists = (collections.abc.Sequence, collections.abc.Set, collections.abc.Iterator, collections.abc.ValuesView)
    if isinstance(value, lists):
        return [encode(item, trusting) for item in value]
    return encode_text(str(value), False)
