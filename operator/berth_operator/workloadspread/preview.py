"""Where a WorkloadSpread would put the pods that its workload lacks, for `berth explain`."""

from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from berth_core.apis.workloadspread import names, records
from berth_core.apis.workloadspread.names import Release
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, from_document
from berth_operator.subsets.preview import SubsetPreview
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import checked_spec, pod_patch, spread_pods, target


def subsets(
    spread: Document,
    workload: Document,
    pod: Document,
    replicas: int,
    placed: Sequence[Pod],
    node_named: Callable[[str], Node | None],
) -> list[SubsetPreview]:
    """Each subset with its pod, once the workload has grown from its `placed` pods to `replicas`.

    Pods in no subset come last, under the empty name. There are no subsets if the spread's filter passes the pod over.
    Raises `BerthError` for a spread that the operator would refuse.
    """
    name = spread["metadata"]["name"]
    try:
        checked = checked_spec.read(msgspec.json.encode(spread.get("spec")))
        key = from_document(records.decode_spread, spread).target
        if key is None or not checked.selector.matches(pod["metadata"].get("labels") or {}):
            return []
        found = target.read(key, mergepatch.apply(workload, {"metadata": {"uid": ""}}), checked)
        gated = mergepatch.apply(pod, {"spec": {"schedulingGates": [{"name": names.GATE}]}})
        pods = {
            each.name: mergepatch.apply(gated, pod_patch.placed(gated, name, each, Release.PLACED, None))
            for each in checked.subsets.values()
        }
    except (SubsetFailure, ValueError) as error:
        raise BerthError(f"the operator would refuse the WorkloadSpread {name!r}: {error}") from None
    grouped = spread_pods.group(name, found, placed, node_named)
    members = {subset: grouped.members(subset) for subset in pods}
    counts = Counter({subset: len(each) for subset, each in members.items()})
    for _ in range(replicas - len(placed)):
        if (subset := found.ranking.next_subset(counts, replicas)) is None:
            break
        counts[subset] += 1
    previews = []
    for subset, limits in found.ranking.limits.items():
        least, most = limits.of(replicas)
        spare = max(0, (replicas if most is None else most) - counts[subset])
        takes_over = spare if checked.spec.adaptive.reschedule_critical_seconds else None
        previews.append(SubsetPreview(subset, pods[subset], counts[subset], takes_over, least, len(members[subset])))
    outside = len(placed) - sum(map(len, members.values()))
    if rest := max(outside, replicas - counts.total()):
        previews.append(SubsetPreview("", pod, rest, None, 0, outside))
    return previews
