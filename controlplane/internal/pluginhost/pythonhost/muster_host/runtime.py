"""The user's Ansible, and what differs between its releases. Plain filters and tests work without one."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import secrets
import tempfile
import warnings
from typing import Any, Callable

from . import channel

HAS_ANSIBLE = importlib.util.find_spec("ansible") is not None
TAG_OPENING = re.compile(r"\{[{%#]|^#jinja2:")
WARNING_PREFIX = re.compile(r"\s*\[(?:DEPRECATION )?WARNING\]:\s*")


class Unset:
    """Stands for an undefined value where there is no Jinja."""

    def __init__(self, hint: str) -> None:
        self._undefined_message = hint

    def fail(self, *_args: object) -> Any:
        raise LookupError(self._undefined_message)

    __str__ = __bool__ = __iter__ = __len__ = __getitem__ = __eq__ = __hash__ = fail


# TAGGED says that text is trusted only if it is tagged so, as from ansible-core 2.19 on.
# Before that, all text is trusted unless it is marked as unsafe.
TAGGED = False
OMIT: Any = "__omit_place_holder__" + secrets.token_hex(20)
Undefined: Any = Unset
UndefinedError: Any = LookupError
PluginError: Any = RuntimeError

if HAS_ANSIBLE:
    warnings.simplefilter("ignore")
    import ansible.context
    import ansible.errors
    import ansible.template
    import jinja2
    from ansible.parsing import dataloader, vault
    from ansible.plugins import loader as plugin_loaders
    from ansible.utils.display import Display

    TAGGED = hasattr(ansible.template, "trust_as_template")
    Undefined = jinja2.Undefined
    UndefinedError = ansible.errors.AnsibleUndefinedVariable
    PluginError = ansible.errors.AnsibleError
    if TAGGED:
        from ansible._internal._templating import _engine, _utils

        OMIT = _utils.Omit
    else:
        from ansible.utils.unsafe_proxy import AnsibleUnsafeText


def trust(text: str) -> Any:
    return ansible.template.trust_as_template(text) if TAGGED else text


def distrust(text: str) -> Any:
    if HAS_ANSIBLE and not TAGGED and TAG_OPENING.search(text):
        return AnsibleUnsafeText(text)
    return text


def is_trusted(text: str, by_default: bool) -> bool:
    """By_default holds in the releases that have no tags."""
    if TAGGED:
        return type(text) is not str and ansible.template.is_trusted_as_template(text)
    return by_default and not hasattr(text, "__UNSAFE__")


def undefined(message: str) -> Any:
    if TAGGED:
        return ansible.template.AnsibleUndefined(hint=message, _no_template_source=True)
    if HAS_ANSIBLE:
        return ansible.template.AnsibleUndefined(hint=message)
    return Unset(message)


def is_undefined_error(error: BaseException) -> bool:
    return HAS_ANSIBLE and isinstance(error, (jinja2.UndefinedError, UndefinedError))


def ciphertext_of(value: object) -> str | None:
    """Returns that of a !vault value."""
    if type(value).__name__ not in ("EncryptedString", "AnsibleVaultEncryptedUnicode"):
        return None
    ciphertext = value._ciphertext  # type: ignore[attr-defined]
    return ciphertext.decode() if isinstance(ciphertext, bytes) else str(ciphertext)


def templating(variables: Any) -> contextlib.AbstractContextManager[object]:
    """Ansible's own filters and lookups, which plugins import, expect to be inside a template."""
    if not TAGGED:
        return contextlib.nullcontext()
    engine = _engine.TemplateEngine(loader=new_loader(), variables=variables)
    context: contextlib.AbstractContextManager[object] = _utils.TemplateContext(
        template_value="", templar=engine, options=_engine.TemplateOptions.DEFAULT
    )
    return context


class HeldByMuster:
    """Stands for the vault passwords, which never reach Python."""


VAULT_SECRETS = [("muster", HeldByMuster())]


def new_loader(basedir: str | None = None) -> Any:
    loader = dataloader.DataLoader()
    loader.set_vault_secrets(VAULT_SECRETS)
    if basedir:
        loader.set_basedir(basedir)
    return loader


def hold_without_name(_loader: Any, content: bytes) -> str:
    """Gives a decrypted vault a path that leads nowhere once this process has ended, however it ends."""
    with tempfile.TemporaryFile() as file:
        file.write(content)
        descriptor = os.dup(file.fileno())
    # The loader unlinks the path when it is done.
    path = os.path.join(os.environ["ANSIBLE_LOCAL_TEMP"], f"vault-{secrets.token_hex(8)}")
    os.symlink(f"/proc/{os.getpid()}/fd/{descriptor}", path)
    return path


def route_vaults(decrypt: Callable[[bytes], bytes]) -> None:
    """Has muster open vaults, which makes secrets of their content."""
    own = vault.VaultLib.decrypt_and_get_vault_id

    def decrypt_and_get_vault_id(self: Any, ciphertext: str | bytes, *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(secret, HeldByMuster) for _, secret in self.secrets):
            return own(self, ciphertext, *args, **kwargs)
        data = ciphertext.encode() if isinstance(ciphertext, str) else bytes(ciphertext)
        return decrypt(data), "default", None

    vault.VaultLib.decrypt_and_get_vault_id = decrypt_and_get_vault_id
    if os.path.isdir("/proc/self/fd"):
        dataloader.DataLoader._create_content_tempfile = hold_without_name
    if TAGGED:
        vault.VaultSecretsContext.initialize(vault.VaultSecretsContext(VAULT_SECRETS))


def show(message: str, stderr: bool) -> None:
    warning = WARNING_PREFIX.match(message)
    if warning or stderr:
        channel.say("warning", message[warning.end() if warning else 0 :].strip())
    else:
        channel.say("notice", message)


def route_display(write: Callable[[str, bool], None]) -> None:
    """All of Display's methods end in this one."""

    def display(
        _self: Any,
        msg: str,
        color: str | None = None,
        stderr: bool = False,
        screen_only: bool = False,
        log_only: bool = False,
        newline: bool = True,
        caplevel: int | None = None,
    ) -> None:
        if not log_only:
            write(str(msg), stderr)

    Display.display = display


def start(decrypt: Callable[[bytes], bytes]) -> None:
    if not HAS_ANSIBLE:
        return
    route_display(show)
    Display().columns = 1 << 20  # A secret that is wrapped is harder to find.
    Display().b_cowsay = None
    route_vaults(decrypt)
    if hasattr(plugin_loaders, "init_plugin_loader"):
        plugin_loaders.init_plugin_loader()


def set_command_line(options: dict[str, Any]) -> None:
    if HAS_ANSIBLE:
        ansible.context.CLIARGS = ansible.context.CLIArgs(options)
        Display().verbosity = options["verbosity"]


# added holds the directories of playbooks and roles that Ansible's loaders know of.
added: set[str] = set()


def add_directories(directories: list[str]) -> None:
    for directory in directories:
        if HAS_ANSIBLE and directory not in added and os.path.isdir(directory):
            plugin_loaders.add_all_plugin_dirs(directory)
        added.add(directory)


def find_class(kind: str, name: str) -> Any:
    found = getattr(plugin_loaders, kind + "_loader").get(name, class_only=True)
    if found is None:
        raise PluginError(f"Ansible finds no {kind} plugin {name}")
    return found


def describe(error: BaseException) -> str:
    """Ansible's own errors speak for themselves. Others are faults of the plugin, and need their type and place."""
    if HAS_ANSIBLE and isinstance(error, PluginError):
        return channel.printable(str(error))
    place = ""
    frame = error.__traceback__
    while frame:
        path = frame.tb_frame.f_code.co_filename
        if "plugins/" in path:
            place = f" ({path}:{frame.tb_lineno})"
        frame = frame.tb_next
    return channel.printable(f"{type(error).__name__}: {error}{place}")
