"""The subsets' patches as a revision records them, so that `berth rollout undo` can restore them.

They are an annotation and no part of the revision's data, since a new revision would restart the pods of every subset.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from berth_core.objects.records import Document

ANNOTATION = "berth.dev/subset-patches"
Patches = Mapping[str, Document | None]
"""Each subset's patch, by the subset's name."""
_LARGEST = 128 * 1024  # an object's annotations may have twice that


class PatchHistory(Struct, frozen=True, omit_defaults=True):
    """The patches that last ran with one template."""

    current: Patches = {}
    previous: Patches | None = None
    """The patches before those, if the last change was to patches alone."""

    def after(self, patches: Patches) -> "PatchHistory":
        """The history once the template runs with these patches. Adding or removing a subset is no change to them."""
        return PatchHistory(patches, self.current if differ(self.current, patches) else self.previous)

    def text(self) -> str:
        """The annotation's value. Patches that are too large for one are left out."""
        encoded = msgspec.json.encode(self, order="sorted")
        return encoded.decode() if len(encoded) <= _LARGEST else "{}"


def read(text: str) -> PatchHistory:
    """The history in an annotation; an empty one if that is missing or malformed."""
    try:
        return msgspec.json.decode(text, type=PatchHistory)
    except (ValueError, RecursionError):
        return PatchHistory()


def differ(these: Patches, those: Patches) -> bool:
    """Whether a subset that is in both has different patches."""
    return any(these[name] != those[name] for name in these.keys() & those.keys())
