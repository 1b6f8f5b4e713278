"""One strategy for each `spec.mode`. Auto has none, as arbitration replaces it by one of the others.

`surge/` starts the replacement beside the pod, `reservation/` holds room for it, and `evict_directly` does neither.

To add a mode, name it in `Mode`, write a module here with a subclass of `ModeStrategy`, and list that class below.
If there are pods that the mode can never move, name that check in `moves/mode_choice.py`.
"""

from collections.abc import Mapping

from berth_core.apis.podmigrationjob.names import Mode
from berth_operator.migration.modes.evict_directly import EvictDirectly
from berth_operator.migration.modes.reservation.strategy import ReservationFirst
from berth_operator.migration.modes.strategy import ModeStrategy
from berth_operator.migration.modes.surge.strategy import SurgeFirst

STRATEGIES: Mapping[Mode, type[ModeStrategy]] = {
    Mode.SURGE_FIRST: SurgeFirst,
    Mode.RESERVATION_FIRST: ReservationFirst,
    Mode.EVICT_DIRECTLY: EvictDirectly,
}
