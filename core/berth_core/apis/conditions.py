"""Status conditions, and the three by which Flux, kpt and `kubectl wait` judge an object's health (kstatus)."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Self

from pydantic import ValidationError

from berth_core.apis.crd import Model, Timestamp
from berth_core.objects.records import Document, seconds, timestamp


class Status(Model):
    """The status of a custom resource."""

    @classmethod
    def read(cls, document: Document | None) -> Self:
        """The parsed status; an empty one if the document cannot be read, as the controller then writes a new one."""
        try:
            return cls.model_validate(document or {})
        except ValidationError:
            return cls()


class Condition(Model):
    """One aspect of the state of an object or a subset."""

    type: str = ""
    status: str = ""
    last_transition_time: Timestamp | None = None
    reason: str = ""
    message: str = ""

    @property
    def since(self) -> float:
        return seconds(self.last_transition_time)


def find(conditions: Iterable[Condition], kind: str) -> Condition | None:
    return next((each for each in conditions if each.type == kind), None)


def find_true(conditions: Iterable[Condition], kind: str) -> Condition | None:
    """The condition of that type, if it is True."""
    found = find(conditions, kind)
    return found if found is not None and found.status == "True" else None


def transition(
    old: Condition | None, kind: str, is_true: bool, now: float, reason: str, message: str = ""
) -> Condition:
    """The condition that follows `old`. Its `lastTransitionTime` moves only if its status has changed."""
    since = old.last_transition_time if old is not None and old.status == str(is_true) else None
    return Condition(
        type=kind, status=str(is_true), last_transition_time=since or timestamp(now), reason=reason, message=message
    )


class HealthState(StrEnum):
    """The types of the health conditions. Exactly one is True, as kstatus believes the first that it finds."""

    READY = "Ready"
    RECONCILING = "Reconciling"
    """The object is on its way to its spec."""
    STALLED = "Stalled"
    """The object will not reach its spec unless someone acts."""


class HealthReason(StrEnum):
    """The reasons of the health conditions, beside the failures in `subsets.FailureReason`."""

    NOT_OBSERVED = "NotObserved"
    OUTAGE = "ClusterOutage"
    # Of a UnitedDeployment.
    READY = "Ready"
    WAITING_FOR_PODS = "WaitingForPods"
    ROLLING_OUT = "RollingOut"
    SOAKING = "Soaking"
    SHIFTING = "Shifting"
    PAUSED = "Paused"
    DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"
    FAILED_OVER = "FailedOver"
    # Of a WorkloadSpread.
    PODS_PLACED = "PodsPlaced"
    PLACING_PODS = "PlacingPods"
    PODS_UNSCHEDULABLE = "PodsUnschedulable"
    NODE_LOST = "NodeLost"
    FAILING_BACK = "FailingBack"


class Health(NamedTuple):
    """An object's health, with the reason and message of its conditions."""

    state: HealthState
    reason: str
    message: str = ""

    def conditions(self, before: Iterable[Condition], now: float) -> list[Condition]:
        """Ready, Reconciling and Stalled. Ready has the message even when False, as that is what tools print."""
        old = {each.type: each for each in before}

        def condition(state: HealthState) -> Condition:
            message = self.message if state in (self.state, HealthState.READY) else ""
            return transition(old.get(state), state.value, state is self.state, now, self.reason, message)

        return [condition(state) for state in HealthState]

    def summary(self) -> Document:
        return self._asdict() | {"state": self.state.value}


def health_of(conditions: Iterable[Condition]) -> Health | None:
    """The health that stored conditions report; None if no health condition is True."""
    true = (each for each in conditions if each.status == "True" and each.type in tuple(HealthState))
    return next((Health(HealthState(each.type), each.reason, each.message) for each in true), None)


_WAITING = Health(HealthState.RECONCILING, HealthReason.NOT_OBSERVED.value, "the operator has not seen this object yet")
UNOBSERVED_STATUS: Document = {
    "observedGeneration": -1,
    "conditions": [each.model_dump(exclude={"last_transition_time"}) for each in _WAITING.conditions((), 0)],
}
"""A CRD's default for `status`. Without one, kstatus takes an object that no controller has seen for Current."""
