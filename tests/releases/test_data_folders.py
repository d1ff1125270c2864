"""The data folders of earlier releases open whole, and the jobs that wait in them finish."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.api import decode
from harness.data import ROOT
from harness.deployment import SIEVE, list_all, submit, wait_for
from harness.processes import Server
from tests.releases.outputs import differences, read_model, read_table, without_additions
from wavefield_store.schema import REVISION

STORES = ROOT / "tests" / "data" / "stores"
REVISIONS = sorted({REVISION, *(path.name for path in STORES.glob("[0-9]" * 4))})


def restored_server(name, folder):
    shutil.copytree(STORES / name / "files", folder / "data" / "files")
    with closing(sqlite3.connect(folder / "data" / "wavefield.db")) as database:
        database.executescript((STORES / name / "wavefield.sql").read_text())
    return Server(folder, {"WAVEFIELD_LEASE_SECONDS": 1})


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_waiting_job_of_each_kind_gives_the_result_that_it_would_have(revision, tmp_path):
    results = json.loads((STORES / f"{revision}-queued" / "results.json").read_text())
    with restored_server(f"{revision}-queued", tmp_path) as server:
        api = server.client
        jobs = list_all(api, "jobs")
        assert {job["id"] for job in jobs} == results.keys()
        assert {job["kind"] for job in jobs} == {"fit", "simulation", "study"}
        for job in jobs:
            made, expected = wait_for(api, job, "succeeded")["result"]["id"], results[job["id"]]
            is_fit = job["kind"] == "fit"
            found = read_model(api, made, expected["rows"]) if is_fit else read_table(api, made)
            found = without_additions(found, expected["outputs"])
            assert differences(found, expected["outputs"], 1e-5) == []


@pytest.mark.parametrize("revision", REVISIONS)
def test_an_earlier_data_folder_opens_and_its_jobs_finish(revision, tmp_path):
    ids = [f"{number:02}" for number in range(30)]

    with restored_server(revision, tmp_path) as server:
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
