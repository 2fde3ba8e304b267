"""Runs the module in this zip. Its arguments wait on standard input."""
import atexit
import json
import runpy
import sys


def launch(name):
    report = sys.argv.pop()
    from ansible.module_utils.basic import AnsibleModule

    made, construct = [], AnsibleModule.__init__

    def note_secrets():
        with open(report, "w") as out:
            json.dump([str(secret) for module in made for secret in getattr(module, "no_log_values", ())], out)

    def remembering(self, *args, **kwargs):
        made.append(self)
        try:
            construct(self, *args, **kwargs)
        finally:
            note_secrets()

    def note_later_secrets():
        try:
            note_secrets()
        except OSError:  # The module may have given up its rights, or removed the directory.
            pass

    AnsibleModule.__init__ = remembering
    atexit.register(note_later_secrets)
    # A module that restarts itself under another Python looks for these two.
    runpy.run_module(name, {"_module_fqn": name, "_modlib_path": sys.path[0]}, "__main__", alter_sys=True)

