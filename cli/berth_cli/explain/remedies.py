"""What preemption and a defragmentation plan would do for a pod that no node admits."""

from collections.abc import Awaitable, Sequence

from berth_cli.doctor.facts import some
from berth_cli.explain.observe import Listing
from berth_core.errors import BerthError
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import NodeSelector
from berth_operator import offline


async def of(listing: Listing, pod: Pod, volumes: Sequence[NodeSelector]) -> Document:
    return {
        "preemption": await _unless_refused(_preemption(listing, pod, volumes)),
        "defragmentation": await _unless_refused(_plan(listing, pod, volumes)),
    }


async def _unless_refused(forecast: Awaitable[Document]) -> Document:
    try:
        return await forecast
    except BerthError as error:
        return {"message": f"not checked: {error}", "node": None, "pods": []}


async def _preemption(listing: Listing, pod: Pod, volumes: Sequence[NodeSelector]) -> Document:
    choice = await offline.forecast_preemption(listing.cluster, pod, listing.settings.preemption, volumes)
    victims = [each.key for each in choice.victims]
    message = f"{choice.message}: {some(victims)}" if victims else choice.message
    return {"message": "; ".join(filter(None, (message, choice.doubt))), "node": choice.node or None, "pods": victims}


async def _plan(listing: Listing, pod: Pod, volumes: Sequence[NodeSelector]) -> Document:
    proposal = await offline.forecast_plan(listing.cluster, pod, listing.settings, volumes)
    if proposal.source is None:
        return {"message": proposal.message, "node": None, "pods": []}
    moves = some(f"{move.pod.key} to {move.target.name}" for move in proposal.moves)
    message = f"moving {moves} frees {proposal.source.name}: see `berth defrag`"
    return {"message": message, "node": proposal.source.name, "pods": [move.pod.key for move in proposal.moves]}
