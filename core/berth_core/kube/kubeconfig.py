"""Reads kubeconfig files by kubectl's rules. It never writes one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from berth_core.errors import BerthError
from berth_core.objects.records import Document

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, slots=True)
class Context:
    """One context of a kubeconfig, with its cluster and its user. Paths in them are absolute."""

    name: str
    namespace: str | None
    cluster: Document
    user: Document


def wanted(explicit: str | Path | None) -> list[Path]:
    """The kubeconfig paths that kubectl would try: `--kubeconfig`, else those in KUBECONFIG, else the home folder's."""
    listed = [str(explicit)] if explicit else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return [Path(each).expanduser() for each in listed if each]


def read(files: Sequence[Path], name: str | None) -> Context:
    """The named context, or the current one. Where several files define a name, the first wins."""
    documents = [(file, yaml.safe_load(file.read_bytes()) or {}) for file in files]

    def entry(kind: str, named: str | None) -> Document | None:
        for file, document in documents:
            for each in document.get(f"{kind}s") or ():
                if each["name"] == named:
                    return _with_absolute_paths(each.get(kind) or {}, file.absolute().parent)
        return None

    name = name or next((current for _, document in documents if (current := document.get("current-context"))), None)
    if name is None or (context := entry("context", name)) is None:
        lacks = f"has no context {name!r}" if name else "has no current context"
        raise BerthError(f"the kubeconfig {lacks}: give --context one from `kubectl config get-contexts`")
    if (cluster := entry("cluster", context.get("cluster"))) is None:
        raise BerthError(f"the context {name!r} names a cluster that the kubeconfig lacks: see `kubectl config view`")
    return Context(name, context.get("namespace"), cluster, entry("user", context.get("user")) or {})


def _with_absolute_paths(entry: Document, folder: Path) -> Document:
    entry = entry | {key: str(folder / entry[key]) for key in _PATHS if entry.get(key)}
    # A command without a slash is looked up on the PATH.
    if os.sep in (command := (entry.get("exec") or {}).get("command", "")):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
