"""The data folders of earlier releases open whole, and the jobs that wait in them finish."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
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


def assert_as_good_as(found, earlier):
    """A waiting `adaptive` fit runs as today's model: the same request, and answers that agree."""
    for name in ("estimator", "response", "covariates", "seed", "n_rows", "n_rows_used", "graph"):
        assert found["summary"][name] == earlier["summary"][name]
    now, then = (each["diagnostics"]["columns"] for each in (found, earlier))
    assert now.keys() >= then.keys() and now["extrapolated"] == then["extrapolated"]
    for name in ("mean", "prediction"):
        assert np.all(np.abs(np.subtract(now[name], then[name])) < then["std_error"])


def without_adaptive_scores(outputs):
    rows = outputs.get("rows", {})
    if "estimator" not in rows:
        return outputs
    kept = [k for k, label in enumerate(rows["estimator"]) if label != "adaptive"]
    return outputs | {"rows": {name: [values[k] for k in kept] for name, values in rows.items()}}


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
            earlier = expected["outputs"]
            if earlier["summary"].get("estimator", {}).get("type") == "adaptive":
                assert_as_good_as(found, earlier)
            else:
                found = without_additions(found, earlier)
                assert differences(*map(without_adaptive_scores, (found, earlier)), 1e-5) == []
                if "adaptive" in earlier.get("rows", {}).get("estimator", ()):
                    now, then = (np.array(each["rows"]["rmse_mean"]) for each in (found, earlier))
                    assert np.all((now > 0) & (now < 1.1 * then))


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
