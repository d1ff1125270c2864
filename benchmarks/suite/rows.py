"""What is measured, what it is held to, and how it is printed."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

HEADINGS = ["Task", "Wavefield", "Peer", "Its figures", "Ratio", "Target", "Met"]


class Absent(Exception):
    """A case needs a data set or a program that this machine lacks."""


@dataclass(frozen=True)
class Measure:
    """One side of a row. Where it could not run there is no time, and `result` says why."""

    seconds: float | None
    megabytes: float | None = None
    result: str = ""
    ran: str = ""


@dataclass(frozen=True)
class Target:
    least_ratio: float | None = None
    most_seconds: float | None = None
    most_megabytes: float | None = None

    def __str__(self) -> str:
        bounds = [
            self.least_ratio and f"ratio ≥ {self.least_ratio:.2g}",
            self.most_seconds and f"≤ {duration(self.most_seconds)}",
            self.most_megabytes and f"≤ {self.most_megabytes:,.0f} MB",
        ]
        return ", ".join(filter(None, bounds))


TWICE_AS_FAST = Target(least_ratio=2)


@dataclass(frozen=True)
class Row:
    task: str
    ours: Measure
    peer: Measure
    target: Target = TWICE_AS_FAST

    @property
    def ratio(self) -> float | None:
        """The peer's time over ours."""
        if self.ours.seconds is None or self.peer.seconds is None:
            return None
        return self.peer.seconds / self.ours.seconds

    @property
    def verdict(self) -> str:
        ours, target = self.ours, self.target
        if ours.seconds is None:
            return "not run"
        if (
            (target.most_seconds and ours.seconds > target.most_seconds)
            or (target.most_megabytes and ours.megabytes > target.most_megabytes)
            or (target.least_ratio and self.ratio and self.ratio < target.least_ratio)
        ):
            return "no"
        return "no peer" if target.least_ratio and self.ratio is None else "yes"

    @property
    def judgement(self) -> tuple[str, str, str]:
        return "" if self.ratio is None else _rounded(self.ratio), str(self.target), self.verdict


def duration(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(1000 * seconds)} ms"


def as_text(name: str, row: Row) -> str:
    ratio, target, verdict = row.judgement
    lines = [f"{name}: {row.task}"]
    for measure, who in ((row.ours, "Wavefield"), (row.peer, row.peer.ran)):
        time, memory, result = _cells(measure)
        lines.append(f"  {time:>9} {memory:>9}  {result:24} {who}")
    return "\n".join([*lines, f"  ratio {ratio or '-'}; target {target}; met: {verdict}"])


def as_markdown(rows: Iterable[tuple[str, Row]]) -> str:
    """A table for each first part of the cases' names, then a list of what the peers ran."""
    calls: dict[str, int] = {}
    parts = []
    for subject, group in groupby(rows, lambda named: named[0].partition("/")[0]):
        lines = [HEADINGS, ["---"] * len(HEADINGS)]
        for name, row in group:
            peer, _, call = row.peer.ran.partition(": ")
            peer += f" [{calls.setdefault(call, len(calls) + 1)}]" if call else ""
            ours, theirs = (", ".join(filter(None, _cells(m))) for m in (row.ours, row.peer))
            lines.append([row.task or name, ours, peer, theirs, *row.judgement])
        escaped = ([" ".join(cell.replace("|", r"\|").split()) for cell in line] for line in lines)
        parts += [f"### `{subject}`", "\n".join(f"| {' | '.join(line)} |" for line in escaped)]
    listed = "\n".join(f"{number}. {call}" for call, number in calls.items())
    return "\n\n".join([*parts, "### What the peers ran", listed])


def _cells(measure: Measure) -> list[str]:
    return [
        "" if measure.seconds is None else duration(measure.seconds),
        "" if measure.megabytes is None else f"{measure.megabytes:,.0f} MB",
        measure.result,
    ]


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
