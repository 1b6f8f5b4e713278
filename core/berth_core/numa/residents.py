"""Which pod holds what in each zone, as attributes of a NodeResourceTopology.

They travel in the same object as the zones' counts, so the two always describe one moment.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from berth_core.numa.holdings import Holding
from berth_core.numa.machine import Layout
from berth_core.podspec import Role

HOLDINGS = "podHoldings"
OMITTED = "podHoldingsOmitted"
MOST_BYTES = 32 * 1024

Residents = Mapping[str, tuple[Holding, ...]]
"""By the pod's key."""
_Amount = Annotated[int, Meta(ge=0)]
_Key = TypeVar("_Key", int, str)


class _Resident(Struct, omit_defaults=True):
    counted: dict[str, dict[int, _Amount]] = {}
    """Resource, then zone id: exclusive CPUs and devices."""
    memory: dict[str, dict[str, _Amount]] = {}
    """Memory group, as in `0,1`, then type: bytes."""


def attributes(layout: Layout, held: Mapping[str, Iterable[Holding]]) -> dict[str, str]:
    """The attributes that list `held`, for the `extra` of `encoding.encode`.

    Pods that hold nothing are left out. Those that would exceed `MOST_BYTES` are only counted.
    """
    listed, omitted, size = {}, 0, 1
    for key in sorted(held):
        resident = _summed(layout, held[key])
        if not (resident.counted or resident.memory):
            continue
        size += len(msgspec.json.encode({key: resident})) - 1
        if size <= MOST_BYTES:
            listed[key] = resident
        else:
            omitted += 1
    text = msgspec.json.encode(listed).decode()
    return {HOLDINGS: text} | ({OMITTED: str(omitted)} if omitted else {})


def read(layout: Layout, text: str) -> Residents:
    """Each pod's holdings from the `HOLDINGS` attribute, summed over its containers.

    Raises `ValueError` if the text is malformed, or names an unknown zone.
    """
    listed = msgspec.json.decode(text, type=dict[str, _Resident])
    return {key: _holdings(layout, resident) for key, resident in listed.items()}


def _summed(layout: Layout, holdings: Iterable[Holding]) -> _Resident:
    resident = _Resident()
    for holding in holdings:
        for name, counts in holding.counted:
            for zone, count in zip(layout.zone_ids, counts, strict=True):
                if count:
                    by_zone = resident.counted.setdefault(name, {})
                    by_zone[zone] = by_zone.get(zone, 0) + count
        for name, size in holding.memory:
            by_type = resident.memory.setdefault(",".join(map(str, layout.ids(holding.group))), {})
            by_type[name] = by_type.get(name, 0) + size
    return _Resident(_sorted(resident.counted), _sorted(resident.memory))


def _sorted(table: dict[str, dict[_Key, int]]) -> dict[str, dict[_Key, int]]:
    """Equal holdings must give equal text, or the agent would write with no change."""
    return {name: dict(sorted(row.items())) for name, row in sorted(table.items())}


def _holdings(layout: Layout, resident: _Resident) -> tuple[Holding, ...]:
    layout.mask(zone for by_zone in resident.counted.values() for zone in by_zone)  # raises for an unknown zone
    counted = tuple(
        (name, tuple(by_zone.get(zone, 0) for zone in layout.zone_ids)) for name, by_zone in resident.counted.items()
    )
    memory = (
        Holding(0, Role.APP, (), tuple(by_type.items()), layout.mask(map(int, group.split(","))))
        for group, by_type in resident.memory.items()
    )
    return _shared((Holding(0, Role.APP, counted), *memory))


@lru_cache(maxsize=16384)
def _shared(holdings: tuple[Holding, ...]) -> tuple[Holding, ...]:
    return holdings
