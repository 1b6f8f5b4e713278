"""Writes `crds/` and the chart's copy from the pydantic models: `make generate`."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from berth_core.apis.podmigrationjob import models as migration
from berth_core.apis.uniteddeployment import crd as united
from berth_core.apis.workloadspread import crd as spread
from berth_core.numa import schema as topology
from berth_core.objects.records import Document

FOLDERS = ("crds", "deploy/helm/berth/files/crds")
_HEADER = "# Generated from Berth's models by `make generate`. Do not edit.\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def definitions() -> list[Document]:
    return [topology.definition(), migration.definition(), united.definition(), spread.definition()]


def as_yaml(some: Iterable[Document]) -> str:
    return yaml.dump_all(some, Dumper=_Dumper, width=110)


def files() -> dict[str, str]:
    """Path within the repository to content."""
    return {
        f"{folder}/{each['metadata']['name']}.yaml": _HEADER + as_yaml([each])
        for each in definitions()
        for folder in FOLDERS
    }


if __name__ == "__main__":
    for name, content in files().items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
