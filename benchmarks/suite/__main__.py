"""Time every feature of Wavefield beside its fastest peer, on inputs drawn afresh.

docs/benchmarks.md has the method.
"""

import argparse
import os
import platform
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.suite.case import Case, Setting
from benchmarks.suite.cases import commands, fits, growth, queries, serving, simulations, uploads
from benchmarks.suite.rows import Absent, Measure, Row, as_markdown, as_text
from benchmarks.suite.service import Service

SUBJECTS = (uploads, fits, queries, serving, growth, simulations, commands)
FAILED = "failed"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="PATTERN", default="", help="a regular expression for the cases' names")
    add("--size", choices=["small", "large"], help="only the cases of this size")
    add("--list", action="store_true", help="name the cases, and run none")
    add("--markdown", action="store_true", help="put only the table on standard output")
    add("--seed", type=int, default=secrets.randbelow(10**9), help="repeat an earlier run's inputs")
    add("--shrink", type=int, default=1, help="divide the large sizes by this, for a trial run")
    return parser.parse_args()


def describe_run(options: argparse.Namespace) -> str:
    mgcv = "no mgcv"
    if shutil.which("Rscript"):
        question = 'cat("mgcv", format(packageVersion("mgcv")), "on", extSoftVersion()["BLAS"])'
        answer = subprocess.run(["Rscript", "-e", question], capture_output=True, text=True)
        mgcv = answer.stdout or mgcv
    if "/blas/libblas" in mgcv or "libRblas" in mgcv:
        mgcv += " (the reference BLAS, which handicaps it: install OpenBLAS)"
    mgcv = re.sub(r"\S*openblas\S*", "OpenBLAS", mgcv)
    trial = f" Sizes are divided by {options.shrink}: the verdicts mean nothing."
    return (
        f"Seed {options.seed}; {os.cpu_count()} cores, {platform.machine()}, load "
        f"{os.getloadavg()[0]:.1f} at the start; Python {platform.python_version()}; {mgcv}; "
        f"the other peers as in benchmarks/suite/peers/requirements.txt."
        + trial
        * (options.shrink > 1)
    )


def run_cases(cases: list[Case], seed: int, shrink: int) -> Iterator[tuple[str, Row]]:
    with tempfile.TemporaryDirectory() as root, Service(root) as service:
        service.await_workers()
        for case in cases:
            # A case draws the same inputs whichever others run.
            rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
            with tempfile.TemporaryDirectory(dir=root) as folder:
                try:
                    if case.size == "large":
                        service.restart()
                    for row in case.run(Setting(service, Path(folder), rng, shrink)):
                        yield case.name, row
                except Absent as error:
                    yield case.name, _not_run(str(error))
                except Exception as error:
                    traceback.print_exc()
                    yield case.name, _not_run(f"{FAILED}: {str(error)[:200]}")


def _not_run(reason: str) -> Row:
    return Row("", Measure(None, result=reason), Measure(None))


def main() -> int:
    options = parse_options()
    cases = [
        case
        for subject in SUBJECTS
        for case in subject.CASES
        if re.search(options.only, case.name) and options.size in (None, case.size)
    ]
    if not cases:
        sys.exit("No case matches. --list names them all.")
    # Small cases come first: they share a service, which a large one would leave swollen.
    cases.sort(key=lambda case: case.size == "large")
    if options.list:
        print("\n".join(f"{case.size}  {case.name}" for case in cases))
        return 0
    progress = sys.stderr if options.markdown else sys.stdout
    started, heading, rows = time.monotonic(), describe_run(options), []
    print(heading, file=progress, flush=True)
    for name, row in run_cases(cases, options.seed, options.shrink):
        rows.append((name, row))
        print(
            f"[{time.monotonic() - started:4.0f} s]", as_text(name, row), file=progress, flush=True
        )
    rows.sort(key=lambda named: (not named[0].startswith("headline"), named[0]))
    verdicts = Counter(row.verdict for _, row in rows)
    tally = ", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common())
    print(f"\n{heading}\n\nTargets met: {tally}.\n\n{as_markdown(rows)}")
    return int(any(row.ours.result.startswith(FAILED) for _, row in rows))


if __name__ == "__main__":
    sys.exit(main())
