"""The workload of a subset, and how a live one differs from it."""

import re
from dataclasses import dataclass

import msgspec

from berth_core.apis import counts
from berth_core.apis.uniteddeployment import canonical, kinds, names
from berth_core.apis.uniteddeployment.kinds import Kind
from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_core.kube import mergepatch
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.objects.records import Document, Record
from berth_operator.subsets import specs
from berth_operator.subsets.snapshot import FailoverPolicy
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec, SubsetTemplate

_RESTARTED = ("template", "metadata", "annotations", names.RESTARTED)


def owner_reference(ud: Record) -> Document:
    return {
        "apiVersion": UNITED_DEPLOYMENTS.api_version,
        "kind": UNITED_DEPLOYMENTS.kind,
        "name": ud.name,
        "uid": ud.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


@dataclass(frozen=True, slots=True)
class Rendering:
    """The workload that a subset should have, as a document to write and as a test of a live one."""

    checked: CheckedSpec
    subset_template: SubsetTemplate
    kind: Kind
    revision: str
    replicas: int = 0
    stuck: int = 0
    """How many kept replicas are not ready. A rollout must not wait for them."""
    paused: bool = False
    """Its rollout is stopped half-way."""

    @property
    def subset(self) -> str:
        return self.subset_template.subset.name

    @property
    def wanted_partition(self) -> int:
        """How many pods the user wants to keep the old template."""
        partitions = self.checked.spec.update_strategy.manual_update.partitions
        return partitions.get(self.subset, 0) if self.kind.partitioned else 0

    @property
    def partition(self) -> int:
        return self.replicas if self.paused and self.kind.partitioned else min(self.wanted_partition, self.replicas)

    @property
    def pauses_workload(self) -> bool:
        """Whether to set the workload's `spec.paused`, since a Deployment has no partition to stop its rollout with."""
        return self.paused and not self.kind.partitioned

    @property
    def labels(self) -> dict[str, str]:
        return self.checked.labels | {names.SUBSET: self.subset, names.REVISION: self.revision}

    @property
    def annotations(self) -> dict[str, str]:
        patch = self.subset_template.subset.patch
        encoded = "" if patch is None else msgspec.json.encode(patch, order="sorted").decode()
        return self.checked.annotations | {names.PATCH: encoded, names.PLACEMENT: self.subset_template.placement}

    @property
    def failover_policy(self) -> FailoverPolicy | None:
        if (adaptive := self.checked.spec.adaptive) is None:
            return None
        return FailoverPolicy(
            spec=self.subset_template.pod_spec,
            grace=self.subset_template.grace,
            timeout=adaptive.reschedule_critical_seconds,
            duration=adaptive.duration,
            skippable=not adaptive.reserve_unschedulable_pods,
            autoscaler_wait=adaptive.autoscaler_wait_seconds,
            tolerated=self.subset_template.tolerated,
            # A StatefulSet's pod must never run twice, so only its kubelet or its node's deletion may end it.
            deletable=not (self.kind.ordinal or adaptive.reserve_unschedulable_pods),
            ordinal=self.kind.ordinal,
        )

    def scale(self) -> Document:
        """The fields of the spec that change without a rollout."""
        partitioned = self.kind.takes_partition(self.checked.workload_spec)
        partition = kinds.nest((*self.kind.rolling, "partition"), self.partition) if partitioned else {}
        return {"replicas": self.replicas} | partition

    def created(self, ud: Record, name: str) -> Document:
        metadata = {"name": name, "namespace": ud.namespace, "ownerReferences": [owner_reference(ud)]}
        resource = self.kind.resource
        return self.over({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata})

    def over(self, live: Document) -> Document:
        """The live object with this spec. It keeps others' labels and annotations, its selector and a restart."""
        selector = specs.plain(self.checked.spec.selector)
        selector = mergepatch.apply(selector, {"matchLabels": {names.SUBSET: self.subset}})
        widened = self._widened()
        spec = self.checked.workload_spec | {
            "selector": kinds.dig(live, ("spec", "selector")) or selector,
            "template": self._pod_template(),
            **({"paused": True} if self.pauses_workload else {}),
        }
        spec = mergepatch.apply(mergepatch.apply(spec, self.scale()), widened)
        restarts = [stamp for each in (spec, live.get("spec")) if (stamp := kinds.dig(each, _RESTARTED))]
        if restarts:
            spec = mergepatch.apply(spec, kinds.nest(_RESTARTED, max(restarts)))
        annotations = self.annotations | {
            names.WIDENED: str(self.stuck) if widened else None,
            names.PAUSED: "true" if self.pauses_workload else None,
        }
        metadata = {"labels": self.labels, "annotations": annotations, "managedFields": None}
        return mergepatch.apply(live, {"metadata": metadata}) | {"spec": spec}

    def is_applied_to(self, workload: SubsetWorkload) -> bool:
        """Whether the workload was written from these inputs. What they rendered to does not matter, so neither
        taking over from OpenKruise nor upgrading Berth rewrites it."""
        return (
            workload.kind is self.kind
            and workload.revision == self.revision
            and workload.patch == (self.subset_template.subset.patch or None)
            and workload.annotations.get(names.PLACEMENT, self.subset_template.placement)
            == self.subset_template.placement
        )

    def is_scale_of(self, workload: SubsetWorkload) -> bool:
        partitioned = self.kind.takes_partition(self.checked.workload_spec)
        return workload.replicas == self.replicas and (not partitioned or workload.partition == self.partition)

    def has_pods_of(self, live: Document) -> bool:
        ours, theirs = (each["spec"]["template"] for each in (self.over(live), live))
        return canonical.form(ours) == canonical.form(theirs)

    def digest(self, workload: SubsetWorkload) -> str:
        """A digest of the workload's parts that Berth owns, as the API server and its webhooks left them."""
        labels = [workload.labels.get(key) for key in sorted(self.labels)]
        annotations = [workload.annotations.get(key) for key in sorted(self.checked.annotations)]
        return names.digest([workload.spec_digest, labels, annotations])

    def max_unavailable(self, replicas: int) -> int:
        """How many of so many replicas a rolling update may take down at a time."""
        allowed = self._rolling("maxUnavailable", self.kind.max_unavailable)
        if allowed is None:
            return 0
        if self.kind is not kinds.DEPLOYMENT:
            return counts.rounded_up(allowed, replicas)
        return max(counts.hundredths(allowed, replicas) // 100, int(self._rolling("maxSurge", "25%") in (0, "0%")))

    def max_surge(self, replicas: int) -> int:
        """How many pods beyond so many replicas a rolling update may run."""
        return counts.rounded_up(self._rolling("maxSurge", self.kind.max_surge) or 0, replicas)

    def _rolling(self, field: str, default: str) -> int | str | None:
        """A count among the rolling update's settings; None if there is no rolling update, or it is malformed."""
        spec = self.checked.workload_spec
        given = kinds.dig(spec, (*self.kind.rolling, field))
        text = str(default if given is None else given)
        if not (self.kind.rolls(spec) and re.fullmatch(r"[0-9]{1,10}%?", text)):
            return None
        return text if text.endswith("%") else int(text)

    def _pod_template(self) -> Document:
        labels = {names.SUBSET: self.subset, names.REVISION: self.revision}
        return mergepatch.apply(self.subset_template.pod_template, {"metadata": {"labels": labels}})

    def _widened(self) -> Document:
        if not (self.stuck and self.kind.rolls(self.checked.workload_spec)):
            return {}
        return kinds.nest((*self.kind.rolling, "maxUnavailable"), self.stuck + self.max_unavailable(self.replicas))
