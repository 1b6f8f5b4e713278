"""Labels, annotations and names. They are stored in clusters: changing one restarts pods or loses volumes."""

import hashlib

import msgspec

SUBSET = "apps.kruise.io/subset-name"
REVISION = "apps.kruise.io/controller-revision-hash"
RESERVED = "apps.kruise.io/united-deployment-reserved-pod"
PATCH = "apps.kruise.io/subset-patch"
REVISION_HASH = "controller.kubernetes.io/hash"
PLACEMENT = "berth.dev/placement"
WIDENED = "berth.dev/widened-rollout"
PAUSED = "berth.dev/paused-rollout"
RESUMED = "berth.dev/resumed"
CHANGE_CAUSE = "kubernetes.io/change-cause"
RESTARTED = "kubectl.kubernetes.io/restartedAt"

LONGEST_STEM = 52  # a label has at most 63 characters, and controllers append "-" and a hash of 10


def digest(value: object, length: int = 16) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]


def workload(ud: str, subset: str) -> str:
    """The name of a subset's workload. Its hash tells `a-b` and `c` from `a` and `b-c`, and long names apart."""
    suffix = digest([ud, subset], 8)
    stem = f"{ud}-{subset}".replace(".", "-")[: LONGEST_STEM - len(suffix) - 1]
    return f"{stem.rstrip('-')}-{suffix}"


def revision(ud: str, template_digest: str) -> str:
    return f"{_shortened(ud)}-{digest([ud, template_digest], 10)}"


def is_revision_of(ud: str, name: str) -> bool:
    """Whether Berth or OpenKruise would give a revision of this UnitedDeployment such a name."""
    return name.rpartition("-")[0] in (ud, _shortened(ud))


def _shortened(ud: str) -> str:
    return ud[:LONGEST_STEM].rstrip(".-")
