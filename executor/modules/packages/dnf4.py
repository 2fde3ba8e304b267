"""Puts one request to the library of dnf 4, which is Python, and so is wherever dnf 4 is.

The request is JSON in the first argument, and the reply is JSON on standard output.
It runs under the Python 3.6 of Red Hat Enterprise Linux 8, hence the older spelling of types.
"""

# ruff: noqa: UP006, UP035

import json
import os
import sys
from typing import Any, Dict, Iterable, List

import dnf
import dnf.module.module_base
from dnf.exceptions import CompsError, DepsolveError, MarkingError, MarkingErrors, PackagesNotInstalledError

Request = Dict[str, Any]
Reply = Dict[str, Any]

GROUP_MEMBERS = ["mandatory", "default", "conditional"]


class Refusal(Exception):
    """A reason to fail the task, in words for its user."""


def load(base: Any, request: Request) -> None:
    """Reads the settings, the plugins and the repositories."""
    conf = base.conf
    if request["conf_file"]:
        conf.config_file_path = request["conf_file"]
    conf.read()
    for name, setting in request["settings"].items():
        setattr(conf, name, setting)
    for name, more in request["additions"].items():
        setattr(conf, name, list(getattr(conf, name)) + more)
    conf.substitutions.update_from_etc(conf.installroot)
    releasever = request["releasever"] or conf.substitutions.get("releasever")
    conf.releasever = releasever or ""
    for directory in ("cachedir", "logdir", "persistdir"):
        conf.prepend_installroot(directory)

    base.setup_loggers()
    base.init_plugins(request["disable_plugins"], request["enable_plugins"])
    base.pre_configure_plugins()
    base.read_all_repos()
    for pattern in request["disable_repos"]:
        base.repos.get_matching(pattern).disable()
    for pattern in request["enable_repos"]:
        base.repos.get_matching(pattern).enable()
    for repo in base.repos.iter_enabled():
        for name, setting in request["repo_settings"].items():
            setattr(repo, name, setting)
    base.configure_plugins()
    base.fill_sack()


class Goal:
    """Turns the names of a task into jobs for dnf's solver."""

    def __init__(self, base: Any, request: Request) -> None:
        self.base = base
        self.state: str = request["state"]
        self.update_only: bool = request["update_only"]
        self.allow_downgrade: bool = request["allow_downgrade"]
        self.strict: bool = base.conf.strict
        self.unavailable: List[str] = []

    def would_downgrade(self, target: Any, **which: str) -> bool:
        installed = self.base.sack.query().installed().filter(name=target.name, **which)
        return bool(installed) and all(package.evr_gt(target) for package in installed)

    def add_file(self, package: Any) -> None:
        if self.update_only:
            if self.base.sack.query().installed().filter(name=package.name):
                self.base.package_upgrade(package)
        elif self.allow_downgrade or not self.would_downgrade(package, arch=package.arch):
            self.base.package_install(package, strict=self.strict)

    def add_package(self, spec: str) -> None:
        # The repositories count too: where one has a package of this name, a mere provider of it is no match.
        solution = dnf.subject.Subject(spec).get_best_solution(self.base.sack)
        matches, parts = solution["query"], solution["nevra"]
        installed = bool(matches.installed())
        if self.state == "absent":
            if installed:
                self.base.remove(spec)
            return
        if installed and (self.state == "latest" or self.update_only):
            self.base.upgrade(spec)
        is_glob = any(sign in spec for sign in "*?[")
        if self.update_only or installed and not is_glob:
            return
        if matches and parts and parts.version and not is_glob and not self.allow_downgrade:
            which = {"arch": parts.arch} if parts.arch else {}
            if self.would_downgrade(max(matches), **which):
                return
        try:
            self.base.install(spec, strict=self.strict)
        except MarkingError:
            self.unavailable.append(spec)

    def add_collection(self, spec: str) -> None:
        """Takes what follows an @: a module, a group or an environment."""
        if dnf.base.WITH_MODULES:
            modules = dnf.module.module_base.ModuleBase(self.base)
            # Before dnf 4.2.18 this had no public name.
            found, parts = modules._get_modules(spec)
            if found:
                self.add_module(modules, spec, parts)
                return
        for kind in ("group", "environment"):
            group = getattr(self.base.comps, kind + "_by_pattern")(spec)
            if group:
                self.add_group(kind, group.id)
                return
        raise Refusal(f"No group {spec} available.")

    def add_module(self, modules: Any, spec: str, parts: Any) -> None:
        stream = self.base._moduleContainer.getEnabledStream(parts.name)
        if self.state == "absent":
            steps = [modules.remove, modules.disable, modules.reset]
        elif self.state == "latest" and stream and parts.stream in (None, "", stream):
            steps = [modules.upgrade]
        else:
            steps = [modules.install, modules.enable]
        for step in steps:
            step([spec])

    def add_group(self, kind: str, group_id: str) -> None:
        if self.state != "present":
            verb = "remove" if self.state == "absent" else "upgrade"
            try:
                getattr(self.base, f"{kind}_{verb}")(group_id)
                return
            except CompsError:  # It is not installed.
                if self.state == "absent" or self.update_only:
                    return
        getattr(self.base, kind + "_install")(group_id, GROUP_MEMBERS)


def resolve(base: Any, request: Request) -> List[str]:
    """Leaves the transaction in base, and returns the names that no repository has."""
    goal = Goal(base, request)
    if request["advisories"]:
        limit_to_advisories(base, request["advisories"])
    # Files go first, because adding one renumbers the packages that earlier jobs name.
    for package in base.add_remote_rpms(request["files"]):
        goal.add_file(package)
    if request["groups"]:
        base.read_comps()
    for spec in request["groups"]:
        goal.add_collection(spec)
    if request["everything"]:
        base.upgrade_all()
    for spec in request["packages"]:
        try:
            goal.add_package(spec)
        except PackagesNotInstalledError:  # Only another architecture is.
            continue
    if request["autoremove"]:
        base.autoremove()
    base.resolve(allow_erasing=request["allow_erasing"])
    return goal.unavailable


def limit_to_advisories(base: Any, types: List[str]) -> None:
    if hasattr(base, "add_security_filters"):
        base.add_security_filters("eq", types=types)
    else:  # Before dnf 4.8.
        base._update_security_filters = [base.sack.query().upgrades().filter(advisory_type__eq=types)]


def check_signature(base: Any, package: Any) -> None:
    needs_key = 1
    # Before dnf 4.2.23 these had no public names.
    verdict, reason = base._sig_check_pkg(package)
    if verdict == needs_key:
        try:
            base._get_key_for_package(package)
            return
        except dnf.exceptions.Error as error:
            reason = f"{reason}: {error}"
    if verdict:
        raise Refusal(f"Failed to validate GPG signature for {package}: {reason}")


def commit(base: Any) -> None:
    incoming = list(base.transaction.install_set)
    if base.conf.destdir:
        os.makedirs(base.conf.destdir, exist_ok=True)
        base.repos.all().pkgdir = base.conf.destdir
    base.download_packages(incoming)
    for package in incoming:
        check_signature(base, package)
    if base.conf.downloadonly:
        return
    number = base.do_transaction()
    if number is not None and base.history.old([number])[0].return_code:
        raise Refusal("rpm could not carry out the whole transaction")


def listing(base: Any, what: str) -> Reply:
    if what == "repos":
        return {"repos": [repo.id for repo in base.repos.iter_enabled()]}
    if what in ("installed", "available", "upgrades"):
        packages = getattr(base.sack.query(), what)()
    else:
        packages = dnf.subject.Subject(what).get_best_query(base.sack)
    return {"rows": [[p.name, str(p.epoch), p.version, p.release, p.arch, p.reponame] for p in packages]}


def spelled(packages: Iterable[Any]) -> List[str]:
    return [str(package) for package in packages]


def answer(base: Any, request: Request) -> Reply:
    load(base, request)
    if request["action"] == "load":
        return {}
    if request["action"] == "list":
        return listing(base, request["list"])
    unavailable = resolve(base, request)
    transaction = base.transaction
    reply = {
        "added": spelled(transaction.install_set),
        "removed": spelled(transaction.remove_set),
        "unavailable": unavailable,
    }
    if request["action"] == "commit" and not (unavailable and base.conf.strict):
        commit(base)
    return reply


def main() -> None:
    # Plugins and scriptlets print, and must not do so into the reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        with dnf.Base() as base:
            reply = answer(base, json.loads(sys.argv[1]))
    except DepsolveError as error:
        reply = {"error": f"Depsolve Error occurred: {error}"}
    except (Refusal, MarkingErrors, dnf.exceptions.Error, OSError) as error:
        reply = {"error": str(error)}
    with replies:
        json.dump(reply, replies)


main()
