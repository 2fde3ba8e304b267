"""Imports from the payload of the present call, with code that was compiled for earlier ones."""

import sys
import zipimport
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import CodeType, ModuleType
from typing import Any, Dict, List, Optional, Tuple


def is_carried(name: str) -> bool:
    """Tells whether a module is of the packages that payloads hold."""
    return name.partition(".")[0] in ("ansible", "ansible_collections")


class Importer:
    """A finder for sys.meta_path. A file is named by its path within the payload."""

    def __init__(self, payload: str) -> None:
        self.payload = payload
        self.archive = zipimport.zipimporter(payload)
        # Code by payload and file, and by file and source, under which payloads share it.
        self.known: Dict[Tuple[str, str], CodeType] = {}
        self.compiled: Dict[Tuple[str, bytes], CodeType] = {}
        # The files that this process had to read since the last fork.
        self.missed: List[str] = []

    def install(self) -> None:
        sys.path[0] = self.payload
        sys.meta_path.insert(0, self)

    def use(self, payload: str) -> None:
        """Turns to another payload. It holds the same common files, so the loaded modules only change their paths."""
        if payload == self.payload:
            return
        self.payload = payload
        self.archive = zipimport.zipimporter(payload)
        sys.path[0] = payload
        for module in list(sys.modules.values()):
            loader = vars(module).get("__loader__") if type(module) is ModuleType else None
            if not isinstance(loader, Loader):
                continue
            spec = loader.spec()
            module.__spec__ = spec
            module.__file__ = spec.origin
            if spec.submodule_search_locations and module.__path__:  # six keeps an empty one.
                module.__path__ = spec.submodule_search_locations

    def find_spec(self, name: str, path: object = None, target: object = None) -> Optional[ModuleSpec]:
        if not is_carried(name):
            return None
        stem = name.replace(".", "/")
        for file in (stem + "/__init__.py", stem + ".py"):
            if self.holds(file):
                return Loader(self, name, file).spec()
        return None

    def holds(self, file: str) -> bool:
        try:
            return (self.payload, file) in self.known or self.read(file) is not None
        except OSError:
            return False

    def path_of(self, file: str) -> str:
        return self.payload + "/" + file

    def read(self, file: str) -> bytes:
        return self.archive.get_data(self.path_of(file))

    def code_of(self, file: str) -> CodeType:
        if (self.payload, file) not in self.known:
            source = self.read(file)
            if (file, source) not in self.compiled:
                self.compiled[file, source] = compile(source, self.path_of(file), "exec", dont_inherit=True)
            self.known[self.payload, file] = self.compiled[file, source]
            self.missed.append(file)
        return self.known[self.payload, file]


class Loader:
    """Loads one module. What concerns its package's data is left to zipimport."""

    def __init__(self, importer: Importer, name: str, file: str) -> None:
        self.importer = importer
        self.name = name
        self.file = file

    def spec(self) -> ModuleSpec:
        path = self.importer.path_of(self.file)
        spec = ModuleSpec(self.name, self, origin=path)  # type: ignore[arg-type]  # importlib.abc is slow to import.
        spec.has_location = True
        if self.file.endswith("/__init__.py"):
            spec.submodule_search_locations = [path.rpartition("/")[0]]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(self.name), vars(module))

    def get_code(self, name: str) -> CodeType:
        return self.importer.code_of(self.file)

    def get_source(self, name: str) -> str:
        return decode_source(self.importer.read(self.file))

    def __getattr__(self, attribute: str) -> Any:
        package = self.name.rpartition(".")[0].replace(".", "/")
        return getattr(zipimport.zipimporter(self.importer.path_of(package)), attribute)
