"""Makes a forked process start and end as a new interpreter would."""

import atexit
import gc
import io
import json
import os
import sys
import time
from types import ModuleType
from typing import Any, Dict, NoReturn, Set

from muster_warm.importer import Importer, is_carried
from muster_warm.lessons import Lessons

FILE_TYPES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def run(importer: Importer, lessons: Lessons) -> NoReturn:
    """Runs the payload. The first line of standard input has its arguments and environment."""
    line = sys.stdin.buffer.readline()
    if not line:  # The executor has given up the call, and may run it in another way.
        os._exit(1)
    begin(importer.payload, json.loads(line))
    pid = os.getpid()
    inherited = set(sys.modules)
    code = execute(importer)
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    loaded = set(sys.modules) - inherited
    if os.getpid() == pid:  # The module may have forked.
        lessons.report(loaded)
    finalise(loaded)
    os._exit(code)


def begin(payload: str, call: Dict[str, Any]) -> None:
    # Each character stands for one byte, since neither of these need be text.
    sys.argv[:] = [payload] + [os.fsdecode(word.encode("latin-1")) for word in call["argv"]]
    for pair in call["env"]:
        name, _, setting = pair.encode("latin-1").partition(b"=")
        os.environb[name] = setting
    time.tzset()
    forget("tempfile", "tempdir")
    forget("platform", "_uname_cache")
    if "random" in sys.modules and not hasattr(os, "register_at_fork"):
        sys.modules["random"].seed()


def forget(module: str, cached: str) -> None:
    if module in sys.modules:
        setattr(sys.modules[module], cached, None)


def execute(importer: Importer) -> int:
    """Returns the status with which the interpreter would exit."""
    main = ModuleType("__main__")
    main.__file__ = importer.path_of("__main__.py")
    sys.modules["__main__"] = main
    try:
        exec(importer.code_of("__main__.py"), vars(main))
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return (end.code or 0) & 0xFF
        print(end.code, file=sys.stderr)
        return 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        return 1
    return 0


def finalise(loaded: Set[str]) -> None:
    """Does for the call's own objects what the interpreter's end would do, far more slowly, for all."""
    # Files come first: the collector may close a descriptor before the buffer above it.
    for item in gc.get_objects():
        if issubclass(type(item), FILE_TYPES):
            flush(item)
    for name in filter(is_carried, loaded):
        unload(name)
    gc.collect()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        flush(stream)


def unload(name: str) -> None:
    module = sys.modules.pop(name, None)
    package, _, attribute = name.rpartition(".")
    names = getattr(sys.modules.get(package), "__dict__", {})
    if attribute in names and names[attribute] is module:
        del names[attribute]


def flush(file: Any) -> None:
    try:
        file.flush()
    except Exception:  # It is closed, or the module has put something else in its place.
        pass
