"""The handler of each kind of job. Importing this imports all the numerics."""

from wavefield_worker.fit_job import FitJob
from wavefield_worker.handler import SplitJob, WholeJob
from wavefield_worker.simulation_job import SimulationJob
from wavefield_worker.study_job import StudyJob

HANDLERS: dict[str, WholeJob | SplitJob] = {
    "fit": FitJob(),
    "simulation": SimulationJob(),
    "study": StudyJob(),
}
