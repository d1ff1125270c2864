"""The command line, as a process."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import pyarrow.parquet
import pytest

from harness.api import CSV, PARQUET, encode
from harness.backends import wait_until
from harness.data import INPUTS, SIDS
from harness.processes import WAVEFIELD, environment
from tests.support.samples import ring

FIT = ["fit", "nodes.csv", "--edges", "edges.parquet", "--response", "y", "--covariates", "x"]


def write_ring(folder, n):
    table, edges = ring(n)
    (folder / "nodes.csv").write_bytes(encode(table, CSV))
    (folder / "edges.parquet").write_bytes(encode(edges, PARQUET))


@pytest.fixture
def wavefield(tmp_path, embedded_server):
    write_ring(tmp_path, 240)

    def run(*arguments, status=0, **settings):
        done = subprocess.run(
            [WAVEFIELD, *map(str, arguments)],
            cwd=tmp_path,
            env=environment(**(settings or {"WAVEFIELD_URL": embedded_server.url})),
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def test_from_files_to_a_report_and_predictions(wavefield, embedded_client, tmp_path):
    summary = json.loads(wavefield(*FIT, "--json", "--report", "report.html").stdout)
    assert summary == embedded_client.get(f"/v1/models/{summary['id']}").json()
    assert summary["id"] in (tmp_path / "report.html").read_text()
    wavefield("predict", summary["id"], "nodes.csv", "--diagnostics", "--output", "out.parquet")
    saved = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert saved == embedded_client.predict(summary, ring()[0], diagnostics=True)
    assert "n0001" in wavefield("predict", "latest", "nodes.csv").stdout
    assert summary["id"] in wavefield("models").stdout
    assert summary["id"] in wavefield("jobs", "--state", "succeeded").stdout


def test_a_disease_map_needs_no_covariates(wavefield, tmp_path):
    lines = (SIDS / "rows.csv").read_text().splitlines()
    (tmp_path / "most.csv").write_text("\n".join(lines[:-1]))
    data = ["most.csv", "--edges", SIDS / "edges.csv", "--unknown-nodes", "keep"]
    model = ["--response", "deaths", "--exposure-column", "births", "--family", "poisson"]
    shown = wavefield("fit", *data, *model, "--fold-column", "fold_random").stdout
    assert re.search(r"^family +poisson *$", shown, re.MULTILINE)
    assert "linear deviance" in shown
    options = ["--exceeds", 0.002, "--explain"]
    header = wavefield("predict", "latest", SIDS / "rows.csv", *options).stdout.splitlines()[0]
    assert {"rate", "exceedance", "part:graph"} <= set(header.split())
    nodes = json.loads(wavefield("models", "nodes", "latest", "--json").stdout)["columns"]
    assert sorted(nodes["n_rows"]) == [0] + [1] * 99
    refused = wavefield("fit", *data, "--response", "births", "--trials-column", "deaths", status=1)
    assert "line 2, has 1091" in refused.stderr


def test_any_field_of_the_request_can_be_set(wavefield):
    options = ["--estimator", "sieve", "--set", "estimator.wavelet=haar"]
    done = wavefield(*FIT, *options, "--set", "estimator.level=3", "--json")
    estimator = json.loads(done.stdout)["estimator"]
    assert (estimator["wavelet"], estimator["level"]) == ("haar", 3)


def test_a_model_can_be_exported_imported_and_deleted(wavefield, embedded_server):
    first = json.loads(wavefield(*FIT, "--json").stdout)["id"]
    wavefield("models", "export", first, "ring.wavefield")
    wavefield("models", "--url", embedded_server.url, "delete", first, WAVEFIELD_DATA_DIR="unused")
    assert first in wavefield("models", "show", first, status=1).stderr
    assert "adaptive" in wavefield("models", "import", "ring.wavefield").stdout


def test_errors_are_the_server_s_words(wavefield):
    case = INPUTS / "unknown-nodes"
    arguments = [case / "nodes.csv", "--edges", case / "edges.csv", "--response", "y"]
    done = wavefield("fit", *arguments, "--covariates", "x1", "--json", status=1)
    assert "'n77', 'n88'" in done.stderr
    assert done.stdout == ""
    assert (
        "extension" in wavefield("predict", "latest", "nodes.csv", "-o", "a.xlsx", status=1).stderr
    )
    assert "not exist" in wavefield(*FIT, "--report", "nowhere/report.html", status=1).stderr
    assert "WAVEFIELD_WORKERS" in wavefield("serve", status=1, WAVEFIELD_WORKERS="many").stderr


def test_a_taken_port_is_named(wavefield, embedded_server):
    port = str(embedded_server.port)
    assert port in wavefield("serve", "--port", port, status=1).stderr


def test_names_are_not_read_as_terminal_markup(wavefield, tmp_path):
    table = ring()[0]
    name = "[red]x\x1b[2J"
    (tmp_path / "odd.json").write_text(json.dumps({"columns": {name: table["x"], "y": table["y"]}}))
    shown = wavefield("fit", "odd.json", "--response", "y", "--covariates", name).stdout
    assert "[red]x\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_a_service_on_the_usual_port_is_found(wavefield, embedded_server, tmp_path):
    summary = json.loads(wavefield(*FIT, "--json", WAVEFIELD_PORT=embedded_server.port).stdout)
    assert embedded_server.client.get(f"/v1/models/{summary['id']}").is_success
    assert not (tmp_path / "wavefield-data").exists()


def test_without_a_service_the_command_serves_itself(wavefield):
    fitted = wavefield(*FIT, "--json", WAVEFIELD_DATA_DIR="mine")
    model = json.loads(fitted.stdout)["id"]
    predicted = wavefield("predict", model, "nodes.csv", "--json", WAVEFIELD_DATA_DIR="mine")
    assert len(json.loads(predicted.stdout)["columns"]["prediction"]) == 240
    assert predicted.stderr == ""


def test_a_long_job_shows_a_bar_and_ctrl_c_cancels_it(embedded_server, tmp_path):
    write_ring(tmp_path, 200_000)
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return text in shown

    with subprocess.Popen(
        [WAVEFIELD, *FIT, "--cross-validate", "--url", embedded_server.url],
        cwd=tmp_path,
        env=environment(TERM="xterm"),
        stderr=terminal,
        # A shell's background job inherits an ignored interrupt.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        wait_until(lambda: shows(b"fit (running)"))
        command.send_signal(signal.SIGINT)
        wait_until(lambda: shows(b"is cancelled"))
    os.close(screen)
    os.close(terminal)
    assert command.returncode == 130
    assert b"Traceback" not in shown
    assert embedded_server.client.get("/v1/jobs").json()["items"][0]["state"] == "cancelled"


@pytest.mark.parametrize("name", ["graph-links.json", "graph-edges.json"])
def test_edges_may_be_node_link_json(wavefield, name):
    case = INPUTS / "node-link-keys"
    columns = ["--response", "y", "--covariates", "x1"]
    done = wavefield("fit", case / "nodes.csv", "--edges", case / name, *columns, "--json")
    assert json.loads(done.stdout)["graph"]["n_edges"] == 31


def test_a_series_needs_no_covariates(wavefield):
    done = wavefield("fit", "nodes.csv", "--response", "y", "--set", "period=6", "--json")
    assert json.loads(done.stdout)["period"] == 6
    assert "covariates" in wavefield("fit", "nodes.csv", "--response", "y", status=1).stderr


def test_a_forecast_has_a_line_for_each_point(wavefield, embedded_server, tmp_path):
    fit = ["fit", "nodes.csv", "--response", "y", "--set", "period=6", "--json"]
    predict = ["predict", json.loads(wavefield(*fit).stdout)["id"], "nodes.csv", "--diagnostics"]
    columns = json.loads(wavefield(*predict, "--json").stdout)["columns"]
    shown = wavefield(*predict, WAVEFIELD_URL=embedded_server.url, COLUMNS="80").stdout
    lines = shown.splitlines()
    assert max(map(len, lines)) <= 80
    assert set(columns) <= set(shown.split())
    assert lines[-8].split()[:4] == ["at", "prediction", "lower", "upper"]
    for position, name in enumerate(("prediction", "lower", "upper"), 1):
        printed = [float(line.split()[position]) for line in lines[-6:]]
        assert printed == pytest.approx(columns[name][0], rel=1e-3)


def test_a_wide_table_is_split_for_a_terminal_but_not_for_a_pipe(wavefield, embedded_server):
    predict = ["predict", json.loads(wavefield(*FIT, "--json").stdout)["id"], "nodes.csv"]
    piped = wavefield(*predict, "--diagnostics", WAVEFIELD_URL=embedded_server.url, COLUMNS="")
    split = wavefield(*predict, "--diagnostics", WAVEFIELD_URL=embedded_server.url, COLUMNS="80")
    assert max(map(len, split.stdout.splitlines())) <= 80
    assert piped.stdout.count("n0001") == 1 < split.stdout.count("n0001")
    assert set(split.stdout.replace("─", "").split()) == set(piped.stdout.replace("─", "").split())
    effects = wavefield(
        "models", "effects", predict[1], WAVEFIELD_URL=embedded_server.url, COLUMNS="40"
    )
    assert effects.stdout.split()[:2] == ["row", "term"]


def test_a_simulation_can_use_the_weights_of_its_edges(wavefield, tmp_path):
    (tmp_path / "pair.csv").write_text("source,target,weight\na,b,10\n")
    (tmp_path / "request.json").write_text('{"fields": [{"name": "x", "eta": 0.5}]}')
    command = ["simulate", "request.json", "--edges", "pair.csv"]
    assert wavefield(*command).stderr.count("weights were left unused") == 1
    assert "-0.1 and 0.1" in wavefield(*command, "--edge-weights", status=1).stderr
