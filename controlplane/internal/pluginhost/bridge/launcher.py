"""Runs the module in this zip. Its arguments wait on standard input. Python 2 must be able to read this file."""

import atexit
import json
import runpy
import sys


def launch(name):
    # type: (str) -> None
    report = sys.argv.pop()
    from ansible.module_utils import basic

    basic._ANSIBLE_ARGS = getattr(sys.stdin, "buffer", sys.stdin).read()
    basic._ANSIBLE_PROFILE = "legacy"
    made = []  # type: list[object]
    construct = basic.AnsibleModule.__init__

    def note_secrets():
        # type: () -> None
        secrets = [str(secret) for module in made for secret in getattr(module, "no_log_values", ())]
        if secrets:
            with open(report, "w") as out:
                json.dump(secrets, out)

    def remembering(self, *args, **kwargs):
        # type: (object, *object, **object) -> None
        made.append(self)
        try:
            construct(self, *args, **kwargs)
        finally:
            note_secrets()

    def note_later_secrets():
        # type: () -> None
        try:
            note_secrets()
        except EnvironmentError:  # noqa: UP024  # Python 2 raises IOError.
            pass  # The module may have given up its rights, or removed the directory.
        del made[:]  # What they hold must be finalised, also in a process that skips the interpreter's end.

    basic.AnsibleModule.__init__ = remembering
    atexit.register(note_later_secrets)
    # A module that restarts itself under another Python looks for these two.
    runpy.run_module(name, {"_module_fqn": name, "_modlib_path": sys.path[0]}, "__main__", alter_sys=True)
