import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.api import decode
from tests.support.deployment import SIEVE, list_all, submit, wait_for
from tests.support.servers import Server
from wavefield_store.schema import REVISION

STORES = Path(__file__).parents[2] / "data" / "stores"
REVISIONS = sorted({REVISION, *(path.name for path in STORES.iterdir() if path.is_dir())})


@pytest.mark.parametrize("revision", REVISIONS)
def test_an_earlier_data_folder_opens_and_its_jobs_finish(revision, tmp_path):
    shutil.copytree(STORES / revision / "files", tmp_path / "data" / "files")
    with closing(sqlite3.connect(tmp_path / "data" / "wavefield.db")) as database:
        database.executescript((STORES / revision / "wavefield.sql").read_text())
    ids = [f"{number:02}" for number in range(30)]

    with Server(tmp_path, {"WAVEFIELD_LEASE_SECONDS": 1}) as server:
        api = server.client
        simulated, table = list_all(api, "tables")
        [graph] = list_all(api, "graphs")
        queued, cancelled, running, failed, succeeded = list_all(api, "jobs")

        assert api.rows(table)["id"] == ids
        edges = decode(api.get(f"/v1/graphs/{graph['id']}/edges"))
        assert (edges["source"], edges["target"]) == (ids[:-1], ids[1:])
        assert succeeded["result"]["id"] == simulated["id"]
        assert api.rows(simulated)["id"] == ids
        assert (failed["error"]["status"], cancelled["state"]) == (422, "cancelled")
        for job in (queued, running):
            model = wait_for(api, job, "succeeded")["result"]
            assert api.predict(model, {"x": [0.5]})["prediction"] == pytest.approx([2], abs=0.01)

        body = {"table": table["id"], "graph": graph["id"], "response": "y", "covariates": ["x"]}
        key = {"Idempotency-Key": "from-the-first-release"}
        assert submit(api, "fits", body | {"estimator": SIEVE}, **key)["id"] == queued["id"]
