"""Asks the API server which fields of the workloads it does not know, and so would drop without a word."""

import re

from berth_core.apis.conditions import find, health_of
from berth_core.apis.uniteddeployment.models import Subset
from berth_core.apis.uniteddeployment.statusmodels import SpecWarning
from berth_core.kube import writes
from berth_core.kube.client import Api, ApiError
from berth_core.objects.records import Record
from berth_operator.uniteddeployment.plan import ReconcilePlan
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot
from berth_operator.uniteddeployment.template import checked_spec
from berth_operator.uniteddeployment.template.rendering import Rendering

_UNKNOWN = re.compile(r'unknown field "((?:[^"\\]|\\.)*)"')
_MOST_NAMED = 10
# Of a template's metadata only the first two are used. The rest come with a workload that was copied.
_METADATA = {"labels", "annotations", "name", "generateName", "namespace", "creationTimestamp", "finalizers"}


class UnknownFields:
    """Makes strict dry runs, once for each template and set of patches."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, tuple[str, str]] = {}
        """By key: the digest of what was checked, and the message."""

    def forget(self, key: str) -> None:
        self._known.pop(key, None)

    async def message(self, snapshot: UnitedDeploymentSnapshot, plan: ReconcilePlan) -> str:
        """A sentence that names the unknown fields; empty if there are none."""
        ud, before, digest = snapshot.ud, snapshot.before, plan.checked.digest
        told = find(before.conditions, SpecWarning.UNKNOWN_FIELDS)
        message = told.message if told else ""
        # After a restart, the status still has the answer.
        answered = health_of(before.conditions) and not before.failed
        if ud.key not in self._known and answered and before.observed_generation == ud.generation:
            self._known[ud.key] = digest, message
        if self._known.get(ud.key, ("",))[0] != digest:
            try:
                self._known[ud.key] = digest, _sentence(await self._find(ud, plan))
            except ApiError:
                return message  # the next pass asks again, and a warning must not delay this one
        return self._known[ud.key][1]

    async def _find(self, ud: Record, plan: ReconcilePlan) -> list[str]:
        if not plan.steps:
            return []
        checked, first = plan.checked, plan.steps[0]
        path, kind = f"spec.template.{checked.fingerprint.field}", first.rendering.kind
        plain = checked_spec.for_subset(Subset(name=first.rendering.subset), checked.pod_template, checked.selector)
        common = await self._ask(ud, Rendering(checked, plain, kind, plan.history.name), first.name)
        metadata = checked.template[checked.fingerprint.field].get("metadata") or {}
        found = [f"{path}.metadata.{key}" for key in sorted(metadata.keys() - _METADATA)]
        found += [f"{path}.{field}" for field in common]
        # A patch can reorder the containers.
        explained = set(map(_without_indexes, common))
        for template in checked.subset_templates:
            if template.subset.patch and len(found) <= _MOST_NAMED:
                fields = await self._ask(ud, Rendering(checked, template, kind, plan.history.name), first.name)
                found += [
                    f"{field.removeprefix('spec.template.')} (from the patch of subset {template.subset.name})"
                    for field in fields
                    if _without_indexes(field) not in explained
                ]
        return found

    async def _ask(self, ud: Record, rendering: Rendering, name: str) -> list[str]:
        request = writes.create(rendering.kind.resource, rendering.created(ud, name)).request()
        try:
            await self._api.request(*request, params={"dryRun": "All", "fieldValidation": "Strict"})
        except ApiError as error:
            if error.transient:
                raise
            return _UNKNOWN.findall(str(error))  # fields are checked first, so any other refusal means none
        return []


def _without_indexes(field: str) -> str:
    return re.sub(r"\[\d+\]", "", field)


def _sentence(fields: list[str]) -> str:
    named = ", ".join(field[:200] for field in fields[:_MOST_NAMED]) + (" and more" if fields[_MOST_NAMED:] else "")
    return f"unknown fields are ignored, so correct or remove them: {named}" if fields else ""
