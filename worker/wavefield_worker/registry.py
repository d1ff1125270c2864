"""The handler of each kind of job. Importing this imports all the numerics."""

from wavefield_worker.fit_job import FitJob
from wavefield_worker.handler import SplitJob, WholeJob

HANDLERS: dict[str, WholeJob | SplitJob] = {
    "fit": FitJob(),
}
