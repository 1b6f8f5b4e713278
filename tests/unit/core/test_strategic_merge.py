"""What a strategic merge costs. Its results are compared with the API server's in the integration tests."""

import time

import pytest

from berth_core.kube import strategic_merge

MANY = 12_000
NAMES = [f"N{number}" for number in range(MANY)]
ENV = [{"name": name, "value": "old"} for name in NAMES]


@pytest.mark.parametrize(
    ("original", "patch", "left"),
    [
        ({"env": ENV}, {"env": [{"name": name, "value": "new"} for name in reversed(NAMES)]}, MANY),
        ({"env": ENV[:1]}, {"env": ENV}, MANY),
        ({"env": ENV}, {"env": [{"name": name, "$patch": "delete"} for name in NAMES[1:]]}, 1),
        ({"env": ENV}, {"$setElementOrder/env": ENV[::-1]}, MANY),
        ({"env": NAMES * 4}, {"$deleteFromPrimitiveList/env": NAMES[1:] * 4}, 4),
    ],
    ids=["merged", "added", "deleted", "ordered", "removed"],
)
def test_long_lists_merge_in_linear_time(original, patch, left):
    began = time.process_time()
    assert len(strategic_merge.apply(original, patch)["env"]) == left
    assert time.process_time() - began < 2


def test_a_repeated_entry_is_merged_again_up_to_a_limit():
    def repeated(count):
        entries = [{"name": "app", "env": [each]} for each in ENV[:count]]
        return strategic_merge.apply({"containers": [{"name": "app"}]}, {"containers": entries})

    assert len(repeated(200)["containers"][0]["env"]) == 200
    with pytest.raises(strategic_merge.PatchError, match=r"repeats entries of containers .* 1 MiB"):
        repeated(MANY)
