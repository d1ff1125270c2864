"""The default estimator on data that did not guide its design: `python -m benchmarks.held_aside`.

The data sets are R's, and the peer is the best of several mgcv models on the same folds. It needs
Debian's `r-cran-mgcv r-cran-spdata r-cran-sp r-cran-mass`.
"""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import pyarrow.csv
from threadpoolctl import threadpool_limits

from benchmarks.adaptive_accuracy import FOLDS, LOSSES, cross_validated
from harness.real_sets import sample_from_tables


def ratios_on(path: Path) -> list[float]:
    rows, edges = (pyarrow.csv.read_csv(path.with_suffix(end)) for end in (".rows", ".edges"))
    family, *covariates = path.read_text().split()
    exposure = "exposure" if "exposure" in rows.column_names else None
    task = {"response": "y", "covariates": covariates, "exposure": exposure}
    sample, ratios = sample_from_tables(rows, edges, task), []
    if not len(edges):
        sample = replace(sample, graph=None)
    for folds in FOLDS:
        loss, covered, chosen = cross_validated(sample, rows[folds].to_numpy(), LOSSES[family])
        peers = [
            rows[name].to_numpy() for name in rows.column_names if name.startswith(f"{folds}:")
        ]
        best = min(LOSSES[family](each, sample.response.values) for each in peers)
        ratios.append(loss / best)
        print(
            f"{path.stem:10} {folds:12} {loss:8.4g} {best:10.4g} {ratios[-1]:6.3f} {covered:9.1%}",
            chosen,
        )
    return ratios


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
        print(f"{'data set':10} {'folds':12} {'loss':>8} {'mgcv':>10} {'ratio':>6} {'covers':>9}")
        ratios = [each for path in sorted(Path(folder).glob("*.task")) for each in ratios_on(path)]
    print(f"geometric mean of the ratios: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
