"""What `berth status` shows of a UnitedDeployment. The keys are those of its JSON output."""

import re

import msgspec

from berth_core.apis.conditions import find
from berth_core.apis.config.common import DNS_NAME
from berth_core.apis.uniteddeployment.kinds import dig
from berth_core.apis.uniteddeployment.models import total_of
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import FAILURE, SpecWarning, SubsetStatus, UnitedDeploymentStatus
from berth_core.kube import nesting
from berth_core.objects.records import Document

_SPEC = msgspec.json.Decoder()


def is_name(text: str) -> bool:
    return re.fullmatch(DNS_NAME, text) is not None


def of(ud: UnitedDeployment) -> Document:
    """The object's summary. The spec is read loosely, because an invalid object is the one that most needs showing."""
    spec, status = nesting.decode(_SPEC, ud.spec), UnitedDeploymentStatus.read(ud.stored_status)
    strategy = dig(spec, ("topology", "scheduleStrategy", "type")) or "Fixed"
    failure = find(status.conditions, FAILURE)
    pins = [dig(subset, ("replicas",)) for subset in dig(spec, ("topology", "subsets")) or ()]
    return ud.summary(status.observed_generation, status.conditions) | {
        "strategy": strategy,
        "replicas": total_of(dig(spec, ("replicas",)), pins),
        "ready": status.ready_replicas,
        "updated": status.updated_replicas,
        "failure": {"reason": failure.reason, "message": failure.message} if failure else None,
        "warnings": [
            {"reason": each.type, "message": each.message}
            for each in status.conditions
            if each.type in tuple(SpecWarning)
        ],
        "subsets": [_subset(entry, adaptive=strategy == "Adaptive") for entry in status.subset_statuses],
    }


def _subset(entry: SubsetStatus, *, adaptive: bool) -> Document:
    return {
        "name": entry.name,
        "workload": entry.workload,
        "target": entry.replicas,
        "ready": entry.ready_replicas,
        "pending": entry.pending_replicas,
        "reserved": entry.reserved_pods,
    } | entry.summary(may_skip=adaptive)
