"""Notices when a new interpreter would no longer start as this one did."""

import os
import site
import sys
from typing import List, Optional, Tuple

# The C libraries read these once in a process.
SYSTEM_FILES = [
    "/etc/crypto-policies/config",
    "/etc/ld.so.cache",
    "/etc/ld.so.preload",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/pki/tls/openssl.cnf",
    "/etc/selinux/config",
    "/etc/ssl/openssl.cnf",
    "/usr/lib/locale",
    "/usr/lib/locale/locale-archive",
]


class Surroundings:
    def __init__(self, program: str, search_path: List[str]) -> None:
        sites = site_directories()
        paths = [program, sys.executable, os.path.join(sys.prefix, "pyvenv.cfg"), *SYSTEM_FILES, *search_path, *sites]
        for directory in sites:
            paths += path_files(directory)
        for name in ("sitecustomize", "usercustomize"):
            paths.append(getattr(sys.modules.get(name), "__file__", None) or "")
        self.stamps = {path: stamp(path) for path in paths if path}

    def changed(self) -> bool:
        return any(stamp(path) != before for path, before in self.stamps.items())


def stamp(path: str) -> Optional[Tuple[int, int, int, int]]:
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def site_directories() -> List[str]:
    """Includes those that do not exist yet, and so are not on sys.path."""
    if not hasattr(site, "getsitepackages"):  # An old virtualenv has a site.py of its own.
        return [path for path in sys.path if path.endswith("-packages")]
    return [*site.getsitepackages(), site.getusersitepackages()]


def path_files(directory: str) -> List[str]:
    """Lists the .pth files of a directory, and the directories that they name."""
    try:
        files = [os.path.join(directory, name) for name in os.listdir(directory) if name.endswith(".pth")]
    except OSError:
        return []
    return files + [os.path.join(directory, line) for file in files for line in named_in(file)]


def named_in(file: str) -> List[str]:
    try:
        with open(file, "rb") as opened:
            lines = [os.fsdecode(line.rstrip()) for line in opened]
    except OSError:
        return []
    return [line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
