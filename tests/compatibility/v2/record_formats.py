"""Records settings.json and stored_formats.json. Run it after record_cluster.py, in the same way.

stored_formats.json has only the formats that are new or changed since v1.
"""

import enum
import importlib
import json
import pkgutil
import re
import typing
from pathlib import Path

import msgspec
from pydantic import BaseModel

from berth_cli.migration.job_requests import MoveOptions
from berth_core import apis
from berth_core.apis import reservation
from berth_core.apis.config.defrag import DefragSettings, Published
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import names, plans
from berth_operator.migration.reservation import placeholder
from tests.compatibility import surface
from tests.compatibility.test_stored_formats import DRAIN, JOB, VICTIM, plain, victim
from tests.support import objects

DOMAINS = (
    *("berth.dev", "kruise.io", "koordinator.sh", "karpenter.sh"),
    *("controller.kubernetes.io", "cluster-autoscaler.kubernetes.io", "descheduler.alpha.kubernetes.io"),
)
KEY = re.compile(rf"([a-z]+\.)?({'|'.join(map(re.escape, DOMAINS))})/[\w-]+")
NOT_STORED = {"berth.dev/unused"}  # the name of a finalizer that kopf never adds


def settings(model, path=(), variable=()):
    for name, field in model.model_fields.items():
        here = (*path, field.alias), (*variable, name.upper())
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from settings(field.annotation, *here)
            continue
        default = model.model_construct().model_dump(mode="json", include={name})[name]
        entry = {"variable": "BERTH_" + "__".join(here[1]), "default": default}
        if words := choices(field.annotation):
            entry["choices"] = [words] if isinstance(default, list) else words
        yield ".".join(here[0]), entry


def choices(annotation):
    if isinstance(annotation, enum.EnumMeta):
        return [each.value for each in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [word for each in typing.get_args(annotation) for word in choices(each)]


def status_words():
    """The values of the API's enums, and the code's CamelCase words that the manual or a recorded condition has."""
    modules = [importlib.import_module(each.name) for each in pkgutil.walk_packages(apis.__path__, "berth_core.apis.")]
    values = [value for module in modules for value in vars(module).values()]
    enums = [each for each in values if isinstance(each, enum.EnumMeta) and each.__module__.startswith(apis.__name__)]
    manual = " ".join(page.read_text() for page in (surface.ROOT / "docs").rglob("*.md"))
    conditions = re.findall(r'"(?:type|reason)": "([A-Z]\w+)"', Path(__file__).with_name("cluster.json").read_text())
    seen = {*re.findall(r"`((?:[A-Z][a-z]+)+)[`=]", manual), *conditions} & surface.words()
    return sorted(seen | {word.value for each in enums for word in each if isinstance(word.value, str)})


def built_placeholder():
    spec = objects.pod_document("db-0", node="a", requests={"cpu": "2"}, patch=VICTIM)["spec"]
    section, mark = MigrationSettings().reservation, reservation.Watermark(1767225600, ("uid-db-0", "uid-db-1"))
    hold = placeholder.reservation_for(JOB, victim(), spec, mark, section)
    claimed = msgspec.structs.replace(hold, claimant="shop/db-0", claimant_uid="uid-new")
    return plain(
        placeholder.build(JOB, claimed, spec, [], section, namespace="berth", scheduler_name="berth", target="b")
    )


def drain_job():
    options = MoveOptions(ttl="5m", mode="EvictDirectly", grace_period=5, ignore_rate_limits=True, intent=DRAIN)
    document = plain(options.document(victim()))
    document["metadata"]["name"] = document["metadata"]["name"][:-8]
    return document


def stored_formats():
    written_down = MigrationSettings.model_validate(MigrationSettings().model_dump(by_alias=True))
    return {
        "keys": sorted(set(filter(KEY.fullmatch, surface.words())) - NOT_STORED),
        "status words": status_words(),
        "job modes": list(names.Mode),
        "job phases": list(names.Phase),
        "job reasons": list(names.JobReason),
        "eviction gates": list(names.Gate),
        "eviction policies": list(names.EvictPolicy),
        "steps to wait before": list(names.Stage),
        "defrag outcomes": list(plans.PlanOutcome),
        "migration.json": written_down.model_dump_json(by_alias=True, exclude_unset=True, exclude={"reservation"}),
        "defrag.json": Published(scheduler_name="numa", defrag=DefragSettings()).model_dump_json(by_alias=True),
        "placeholder": built_placeholder(),
        "drain job": drain_job(),
    }


def main():
    lines = ",\n".join(f" {json.dumps(path)}: {json.dumps(entry)}" for path, entry in settings(Settings))
    Path(__file__).with_name("settings.json").write_text(f"{{\n{lines}\n}}\n")
    Path(__file__).with_name("stored_formats.json").write_text(json.dumps(stored_formats(), indent=1) + "\n")


if __name__ == "__main__":
    main()
