"""Start the service, fit turnout in US counties over HTTP, print predictions, and keep serving."""

import argparse
import csv
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

DATA = Path(__file__).parent / "us-counties-1980"
COVARIATES = ["pc_college", "pc_homeownership", "pc_income"]


def checked(reply: httpx.Response) -> Any:
    if reply.is_error:
        sys.exit(reply.json()["detail"])
    return reply.json()


def fit(api: httpx.Client) -> str:
    """Upload the two files, fit, and return the model's path."""
    as_csv = {"Content-Type": "text/csv"}
    table, graph = (
        checked(api.post(route, content=(DATA / name).read_bytes(), headers=as_csv))
        for route, name in (("/v1/tables", "nodes.csv"), ("/v1/graphs", "edges.csv"))
    )
    print(f"Uploaded {table['n_rows']:,} counties and {graph['n_edges']:,} borders.")
    request = {
        "table": table["id"],
        "graph": graph["id"],
        "response": "pc_turnout",
        "covariates": COVARIATES,
    }
    job = checked(api.post("/v1/fits", json=request))
    while job["state"] in ("queued", "running"):
        job = checked(api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=30"}))
    if job["state"] != "succeeded":
        sys.exit(f"The fit {job['state']}: {job['error']}")
    return str(job["result"]["url"])


def predict(api: httpx.Client, model: str) -> None:
    with (DATA / "nodes.csv").open(encoding="utf-8") as file:
        counties = list(csv.DictReader(file))[::400]
    rows = [
        {"id": row["id"], **{name: float(row[name]) for name in COVARIATES}} for row in counties
    ]
    reply = api.post(f"{model}/predict", json={"rows": rows}, params={"diagnostics": True})
    columns = checked(reply)["columns"]
    print("\ncounty  turnout  prediction  95% interval")
    for county, prediction, lower, upper in zip(
        counties, columns["prediction"], columns["lower"], columns["upper"], strict=True
    ):
        observed = float(county["pc_turnout"])
        print(f"{county['id']:6}  {observed:7.3f}  {prediction:10.3f}  {lower:.3f} to {upper:.3f}")


def wait_until_ready(api: httpx.Client, service: subprocess.Popen[bytes]) -> None:
    while service.poll() is None:
        with suppress(httpx.TransportError):
            if api.get("/readyz").is_success:
                return
        time.sleep(0.1)
    sys.exit(service.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        sys.exit(f"Port {port} is in use. Choose another, as in: make run PORT={port + 1}")

    url = f"http://127.0.0.1:{port}"
    print("Starting Wavefield. The first start compiles for up to a minute.", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    service = subprocess.Popen(
        [Path(sys.executable).with_name("wavefield"), "serve", "--port", str(port)],
        env={"WAVEFIELD_LOG_LEVEL": "warning", **os.environ},
    )
    try:
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as api:
            wait_until_ready(api, service)
            model = fit(api)
            predict(api, model)
        print(f"\nThe model's report: {url}{model}/report")
        print(f"Try the API:        {url}/docs")
        print("Serving until Ctrl-C.", flush=True)
        sys.exit(service.wait())
    except KeyboardInterrupt:
        pass
    finally:
        service.terminate()
        service.wait()


if __name__ == "__main__":
    main()
