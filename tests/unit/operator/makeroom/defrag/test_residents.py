import json

import pytest

from berth_core.numa import holdings, machine, residents
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import Policies, Stock, Zone
from berth_core.podspec import Role

MACHINE = machine.build(
    Policies(),
    [
        Zone(0, {"cpu": Stock(8, 8, 3), "memory": Stock(100, 100, 0)}, (0, 2)),
        Zone(2, {"cpu": Stock(8, 8, 7), "memory": Stock(100, 100, 70)}, (0, 2)),
    ],
)
HELD = (
    Holding(0, Role.INIT, (("cpu", (1, 0)),)),
    Holding(1, Role.APP, (("cpu", (4, 1)),), (("memory", 120),), 0b11),
    Holding(2, Role.APP, (), (("memory", 10),), 0b11),
)


def test_a_pods_containers_are_summed_by_zone_id():
    stated = residents.attributes(MACHINE.layout, {"shop/web": HELD, "shop/idle": ()})
    assert stated == {"podHoldings": '{"shop/web":{"counted":{"cpu":{"0":5,"2":1}},"memory":{"0,2":{"memory":130}}}}'}
    assert residents.attributes(MACHINE.layout, {"shop/web": reversed(HELD)}) == stated


def test_what_is_read_back_frees_what_the_pod_held():
    text = residents.attributes(MACHINE.layout, {"shop/web": HELD})["podHoldings"]
    assert holdings.release(MACHINE, residents.read(MACHINE.layout, text)["shop/web"]) == MACHINE.emptied()


def test_pods_past_the_size_are_counted_instead():
    stated = residents.attributes(MACHINE.layout, {f"shop/web-{number}": HELD for number in range(1000)})
    assert residents.MOST_BYTES - 100 < len(stated["podHoldings"]) <= residents.MOST_BYTES
    assert len(json.loads(stated["podHoldings"])) + int(stated["podHoldingsOmitted"]) == 1000


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"a/b":{"counted":{"cpu":{"1":1}}}}',
        '{"a/b":{"counted":{"cpu":{"0":-1}}}}',
        '{"a/b":{"memory":{"x":{}}}}',
    ],
)
def test_malformed_text_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011 (the caller needs no more than the type)
        residents.read(MACHINE.layout, text)
