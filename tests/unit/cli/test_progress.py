"""How a drain looks on a terminal, and anywhere else."""

from msgspec.structs import replace
from rich.text import Text

from berth_cli.migration.progress import DrainProgress, PodProgress, Row

WAITING = Row(pod="shop/web", node="n1", state=PodProgress.WAITING, message="[bold]no\x1b[2J room")


def test_without_a_terminal_each_change_is_one_plain_line(capsys):
    progress = DrainProgress()
    with progress.live():
        for row in (WAITING, WAITING, replace(WAITING, state=PodProgress.MOVED, mode="SurgeFirst", message="done")):
            progress.show("uid", row)

    assert capsys.readouterr().out.splitlines() == [
        r"[0/1] shop/web waiting: [bold]no\x1b[2J room",
        "[1/1] shop/web moved (SurgeFirst): done",
    ]


def test_a_terminal_is_left_with_the_whole_table_however_small_it_is(capsys, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100", "LINES": "6"}.items():
        monkeypatch.setenv(name, value)
    progress = DrainProgress()
    with progress.live():
        for number in range(9):
            progress.show(str(number), replace(WAITING, pod=f"shop/web-{number}"))

    last = [line.split() for line in Text.from_ansi(capsys.readouterr().out).plain.splitlines()[-10:]]
    assert last[:9] == [[f"shop/web-{n}", "n1", "waiting", r"[bold]no\x1b[2J", "room"] for n in range(9)]
    assert last[9][-2:] == ["9", "waiting"]
