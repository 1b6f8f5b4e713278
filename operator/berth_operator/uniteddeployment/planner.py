"""Gathers what `plan.decide` needs: a snapshot of the informers, and the few facts that only the API server has."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from berth_core.apis.uniteddeployment import records
from berth_core.apis.uniteddeployment.records import SubsetWorkload, TemplateRevision, UnitedDeployment
from berth_core.bounded import BoundedDict
from berth_core.kube.client import Api
from berth_core.kube.resources import CONTROLLER_REVISIONS, EVENTS
from berth_core.objects.records import Document, seconds
from berth_core.objects.selectors import is_label_value
from berth_operator.subsets import autoscalers
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment import adoption, plan
from berth_operator.uniteddeployment.failures import StaleSnapshot
from berth_operator.uniteddeployment.informers import UnitedDeploymentInformers
from berth_operator.uniteddeployment.plan import ReconcilePlan
from berth_operator.uniteddeployment.rollout import frozen
from berth_operator.uniteddeployment.snapshot import (
    UnitedDeploymentSnapshot,
    WorkloadAssignment,
    WorkloadMemory,
    assign_workloads,
)
from berth_operator.uniteddeployment.template import revisions
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec
from berth_operator.uniteddeployment.template.rendering import Rendering
from berth_operator.uniteddeployment.template.spec_cache import SpecCache

_MOST_TEMPLATES = 32


class ReconcilePlanner:
    """The reading half of a pass. It writes nothing, so a plan can be made and looked at without being applied."""

    def __init__(self, api: Api, informers: UnitedDeploymentInformers) -> None:
        self._api, self._informers = api, informers
        self._specs: defaultdict[str, SpecCache] = defaultdict(SpecCache)
        self._templates = BoundedDict[str, Document](_MOST_TEMPLATES)
        """The templates of older revisions, by UID."""

    def forget(self, key: str) -> None:
        self._specs.pop(key, None)

    def size(self, ud: UnitedDeployment) -> int:
        """About how many bytes its workloads take."""
        return self._specs[ud.key].size(ud.spec)

    async def plan(
        self, ud: UnitedDeployment, memory: Mapping[str, WorkloadMemory]
    ) -> tuple[UnitedDeploymentSnapshot, ReconcilePlan]:
        """A snapshot and its plan. Raises `SubsetFailure` if the spec cannot be met. `memory` is read after all I/O."""
        self._specs[ud.key].begin_pass()
        checked = await self._read(ud, ud.spec)
        snapshot = self._informers.snapshot(ud, checked)
        if (revision := frozen.former_kind(snapshot, checked)) is not None:
            checked = await self._read(ud, frozen.spec_with(ud, await self._template(revision), checked.patches))
            snapshot = replace(self._informers.snapshot(ud, checked), kind_paused=True)
        assignment = assign_workloads(snapshot, checked)
        if any(adoption.is_inherited(ud, each) for each in snapshot.revisions):
            *_, defaulted = await self._interpretations(ud, checked)
            checked = adoption.interpretation_in_force(snapshot, checked, defaulted)
        checked, inherited = await self._lost_revision(snapshot, checked, assignment)
        former = await self._former(snapshot, checked, assignment)
        snapshot = replace(snapshot, expected=await self._expected(snapshot, checked))
        return snapshot, plan.decide(snapshot, checked, assignment, memory, inherited, former)

    async def refusals(self, snapshot: UnitedDeploymentSnapshot, decided: ReconcilePlan) -> dict[str, str]:
        """For each subset whose events are due to be read: why its pods cannot be created, or an empty string."""
        found = {}
        for step in decided.steps:
            if (workload := step.state.workload) is not None and step.state.ask_at <= snapshot.now:
                newest = max((pod.created for pod in snapshot.pods[workload.uid]), default=0.0)
                found[step.rendering.subset] = await self._last_refusal(workload, since=newest)
        return found

    async def _read(self, ud: UnitedDeployment, encoded: bytes) -> CheckedSpec:
        if ud.key not in self._specs:
            raise StaleSnapshot(f"{ud.key} is gone")
        return await self._specs[ud.key].read(encoded)

    async def _interpretations(self, ud: UnitedDeployment, written: CheckedSpec) -> list[CheckedSpec]:
        """The spec as it is written, then as OpenKruise would have stored it."""
        defaulted = adoption.with_openkruise_defaults(ud, written)
        return [written] if defaulted is None else [written, await self._read(ud, defaulted)]

    async def _former(
        self, snapshot: UnitedDeploymentSnapshot, checked: CheckedSpec, assignment: WorkloadAssignment
    ) -> dict[str, Rendering]:
        """What each subset that may be frozen runs now. One whose revision is lost or unusable is left out."""
        former = {}
        for revision, patches in frozen.behind(snapshot, checked, assignment):
            encoded = frozen.spec_with(snapshot.ud, await self._template(revision), patches)
            with contextlib.suppress(SubsetFailure):
                old = await self._read(snapshot.ud, encoded)
                for each in old.subset_templates:
                    former[each.subset.name] = Rendering(old, each, assignment.kind, revision.name)
        return former

    async def _template(self, revision: TemplateRevision) -> Document:
        if revision.uid not in self._templates:
            live = await self._api.get(CONTROLLER_REVISIONS, revision.key)
            if live is None or live["metadata"]["uid"] != revision.uid:
                raise StaleSnapshot(f"{revision.key} is gone")
            self._templates[revision.uid] = records.template_of(live)
        return self._templates[revision.uid]

    async def _expected(self, snapshot: UnitedDeploymentSnapshot, checked: CheckedSpec) -> set[str]:
        """The UIDs of the pods for which a node is coming. Events are read only when they could delay a failover."""
        adaptive, probing = checked.spec.adaptive, any(each.failing_back for each in snapshot.before.subset_statuses)
        if adaptive is None or not (adaptive.autoscaler_wait_seconds or probing):
            return set()
        pods = (pod for each in snapshot.pods.values() for pod in each)
        return await autoscalers.expected_among(self._api, pods, snapshot.now - adaptive.reschedule_critical_seconds)

    async def _lost_revision(
        self, snapshot: UnitedDeploymentSnapshot, checked: CheckedSpec, assignment: WorkloadAssignment
    ) -> tuple[CheckedSpec, str]:
        """If the pods' revision is gone: the interpretation of the spec that asks for just those pods, and its name."""
        if revisions.matching(checked, snapshot.revisions):
            return checked, ""
        for index, template in enumerate(checked.subset_templates):
            workload = assignment.chosen.get(template.subset.name)
            if workload is None or not workload.revision or not is_label_value(workload.revision):
                continue
            if self._informers.has_revision(workload.namespace, workload.revision):
                continue
            live = await self._api.get(assignment.kind.resource, workload.key)
            for each in await self._interpretations(snapshot.ud, checked):
                rendering = Rendering(each, each.subset_templates[index], assignment.kind, workload.revision)
                if live and rendering.has_pods_of(live):
                    return each, workload.revision
        return checked, ""

    async def _last_refusal(self, workload: SubsetWorkload, *, since: float) -> str:
        """The message of the workload's last FailedCreate event. One from before `since` has outlived its cause."""
        fields = f"involvedObject.uid={workload.uid},reason=FailedCreate"
        events = await self._api.documents(EVENTS, workload.namespace, fields=fields)
        last = max(events, key=lambda event: event.get("lastTimestamp") or "", default={})
        return str(last.get("message", "")) if seconds(last.get("lastTimestamp")) >= since else ""
