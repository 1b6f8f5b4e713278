"""`python -m tests.soak` plays one seed and judges it. It exits with 1 if an invariant was broken."""

import argparse
import sys
from pathlib import Path

from berth_sandbox.sandbox import BERTH
from tests.soak import judges, play, recording, report

parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--minutes", type=float, default=5, help="how long actions and faults go on")
parser.add_argument("--operator", type=Path, metavar="BERTH", help="another release's `berth`, to run as the operator")
parser.add_argument("--again", action="store_true", help="play nothing, and judge the seed's last record again")
arguments = parser.parse_args()

folder = Path(f"build/soak/{arguments.seed}")
if not arguments.again:
    operator = (str(arguments.operator.absolute()),) if arguments.operator else BERTH
    play.play(arguments.seed, arguments.minutes * 60, folder, operator=operator)
history = recording.load(folder / play.RECORD)
verdict = judges.judge(history)
text = "\n".join((*report.lines(history, verdict), f"seed {arguments.seed}: the record and the logs are in {folder}\n"))
(folder / "report.txt").write_text(text)
sys.stdout.write(text)
sys.exit(any(verdict.values()))
