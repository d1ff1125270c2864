"""Where the data of tests and benchmarks lives."""

import os
from pathlib import Path
from unittest import SkipTest

ROOT = Path(__file__).resolve().parents[1]
INPUTS = ROOT / "tests" / "data" / "inputs"
COUNTIES = ROOT / "examples" / "us-counties-1980"
SIDS = ROOT / "examples" / "nc-sids"
# Data sets whose licences keep them out of the repository are read where they lie.
DATASETS = Path(os.environ.get("WAVEFIELD_DATASETS", ROOT.parent / "shared" / "data"))


def dataset(name):
    if not (DATASETS / name).exists():
        raise SkipTest(
            f"the data set {name} is absent; set WAVEFIELD_DATASETS to its parent folder"
        )
    return DATASETS / name
