"""What a UnitedDeployment would run in each subset on a fresh start, for `berth explain`."""

import msgspec

from berth_core.errors import BerthError
from berth_core.objects.records import Document
from berth_operator.subsets.allocation import AllocationError, Share, allocate, bounds
from berth_operator.subsets.preview import SubsetPreview
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.template import checked_spec


def subsets(spec: Document) -> list[SubsetPreview]:
    """Raises `BerthError` for a spec that the operator would refuse."""
    try:
        checked = checked_spec.read(msgspec.json.encode(spec))
        adaptive = checked.spec.adaptive is not None
        shares = [
            Share(name=each.name, pin=each.replicas, minimum=each.min_replicas, maximum=each.max_replicas)
            for each in checked.spec.topology.subsets
        ]
        targets = allocate(checked.spec.total, shares, adaptive=adaptive)
        floors, _ = bounds(sum(targets.values()), shares)
        return [
            SubsetPreview(
                share.name,
                template.pod_template,
                targets[share.name],
                _most(share, sum(targets.values())) - targets[share.name] if adaptive else None,
                floors[share.name],
            )
            for share, template in zip(shares, checked.subset_templates, strict=True)
        ]
    except (SubsetFailure, AllocationError) as error:
        raise BerthError(f"the operator would refuse this UnitedDeployment: {error}") from None


def _most(share: Share, total: int) -> int:
    """What the subset would get as the first choice."""
    return allocate(total, [share, Share(name="")], adaptive=True)[share.name]
