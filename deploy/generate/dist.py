"""Writes a release's packaged chart and install manifest. `make dist` runs it."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from deploy.generate import files

_WARNING = """\
# Berth with its default values. Applying this overwrites the CRDs of OpenKruise, Koordinator and topology exporters.
# Do not `kubectl delete -f` it: deleting the CRDs deletes every UnitedDeployment's pods. See docs/uninstall.md.
"""


def write(folder: Path, image: str, runbook_url: str) -> None:
    """Package the chart with `image` and `runbook_url` as its defaults, and render the manifest from that package."""
    with tempfile.TemporaryDirectory() as temporary:
        chart = shutil.copytree(files.CHART, Path(temporary, "berth"))
        values = (chart / "values.yaml").read_text()
        for key, value in (("repository", image), ("runbookUrl", runbook_url)):
            if value:
                values = re.sub(rf"(?m)^( +{key}): \S+", rf'\1: "{value}"', values, count=1)
        (chart / "values.yaml").write_text(values)
        subprocess.run([files.helm(), "package", chart, "--destination", folder], check=True)
    objects = files.rendered(folder / f"berth-{files.VERSION}.tgz", "--set", "crds.render=true")
    namespace = (files.DEPLOY / "kustomize/namespace.yaml").read_text()
    (folder / f"berth-{files.VERSION}.yaml").write_text(_WARNING + namespace + objects)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *sys.argv[2:])
