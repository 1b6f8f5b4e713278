"""A class name has one meaning in the whole source."""

import collections
import re

from tests.support.manual import ROOT

RELEASED_TWICE = {"Zone"}  # both are in berth_core.numa, whose names are public


def test_no_two_public_classes_share_a_name():
    sources = (path for path in ROOT.glob("*/berth_*/**/*.py") if not path.name.endswith("_pb2.py"))
    names = collections.Counter(
        name for path in sources for name in re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.M)
    )

    assert {name for name, count in names.items() if count > 1} == RELEASED_TWICE
