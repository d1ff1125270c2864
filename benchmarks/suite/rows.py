"""What is measured, what it is held to, and how it is printed."""

from collections.abc import Iterable
from dataclasses import dataclass

HEADINGS = [
    *("Case", "Task", "Wavefield", "MB", "Result"),
    *("Peer ran", "Peer", "MB", "Result", "Ratio", "Target", "Met"),
]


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

    def cells(self) -> list[str]:
        ratio = "" if self.ratio is None else _rounded(self.ratio)
        sides = [*_cells(self.ours), self.peer.ran, *_cells(self.peer)]
        return [self.task, *sides, ratio, str(self.target), self.verdict]


def duration(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(1000 * seconds)} ms"


def as_text(name: str, row: Row) -> str:
    task, *_, ratio, target, verdict = row.cells()
    lines = [f"{name}: {task}"]
    for measure, who in ((row.ours, "Wavefield"), (row.peer, row.peer.ran)):
        time, memory, result = _cells(measure)
        lines.append(f"  {time:>9} {memory or '-':>6} MB  {result:24} {who}")
    return "\n".join([*lines, f"  ratio {ratio or '-'}; target {target}; met: {verdict}"])


def as_markdown(rows: Iterable[tuple[str, Row]]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *([name, *row.cells()] for name, row in rows)]
    escaped = ([" ".join(cell.replace("|", r"\|").split()) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _cells(measure: Measure) -> list[str]:
    return [
        "" if measure.seconds is None else duration(measure.seconds),
        "" if measure.megabytes is None else f"{measure.megabytes:,.0f}",
        measure.result,
    ]


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
