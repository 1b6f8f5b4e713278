"""The settings and the stored progress of failback. Its rules are in `berth_operator.subsets.failback`."""

from berth_core.apis import counts
from berth_core.apis.counts import Count, Natural
from berth_core.apis.crd import Int32, Model, Timestamp


class Failback(Model):
    """Moves replicas back to the split that a fresh start would give. Absent means off."""

    after_seconds: Natural = 300
    """How long a subset must have been schedulable before replicas return to it. Default 300."""
    max_surge: Count | None = None
    """How many extra pods may run meanwhile: a number, or a percentage of the replicas. Default 25%, at least 1."""
    delete_empty_dir_data: bool = False
    """Pods with emptyDir volumes move too, and lose the data in them."""

    def surge(self, total: int) -> int:
        """How many extra pods may run beside `total` replicas."""
        return max(1, counts.rounded_up("25%" if self.max_surge is None else self.max_surge, total))


class FailbackStatus(Model):
    """How the return of replicas to one subset stands. It is stored, so that a restart forgets no back-off."""

    stepped_at: Timestamp | None = None
    """Set while replicas are returning: when the subset was last given new pods."""
    saw_room: bool = False
    """A node had room for those pods. Otherwise they were a probe, which an autoscaler may answer."""
    failures: Int32 = 0
    """How many attempts in a row were withdrawn."""
    retry_at: Timestamp | None = None
    """The end of the back-off."""

    @property
    def active(self) -> bool:
        return self.stepped_at is not None
