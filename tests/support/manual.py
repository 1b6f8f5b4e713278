"""Reads the examples out of a page of the docs, so that tests run what users read."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)


def kubectl_arguments(page, verb):
    """Of the page's one `kubectl VERB` command, with paths in the repository made absolute."""
    [words] = [shlex.split(block)[1:] for block in blocks(page, "sh") if block.split()[:2] == ["kubectl", verb]]
    return [ROOT / word if "/" in word else word for word in words]
