"""A pod as large as the API server can store costs time in proportion, and no memory once it is gone."""

import time

from berth_core import podspec
from berth_core.bounded import sized_cache


def test_containers_that_each_ask_for_another_resource_are_read_in_linear_time():
    containers = [{"name": f"c{n}", "resources": {"limits": {f"example.com/r{n}": 1}}} for n in range(5000)]
    began = time.process_time()

    spec = podspec.from_document({"initContainers": containers, "containers": containers})

    assert time.process_time() - began < 2
    assert spec.requests == {f"example.com/r{n}": 1 for n in range(5000)}


def test_a_sized_cache_keeps_few_large_results_and_they_push_out_no_others():
    runs = []
    cached = sized_cache(100, lambda size: size > 10)(runs.append)
    for size in (1, *range(11, 1000), 1, 999, 900):
        cached(size)

    assert runs == [1, *range(11, 1000), 900]
