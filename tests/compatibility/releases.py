"""The releases that are pinned, and their records. v1 is release 0.1.0 (7c9b62f), and v2 is cae9417."""

import json
from pathlib import Path

RELEASES = ("v2", "v1")
"""Newest first."""


def recorded(release, name):
    return json.loads((Path(__file__).parent / release / f"{name}.json").read_text())
