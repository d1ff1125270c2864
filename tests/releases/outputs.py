"""All that a caller can read of a model or a table, and whether two such readings agree."""

import math

from tests.releases.problems import PROBLEMS, TABLE_JOBS

# These differ at every run.
UNREPEATABLE = ("id", "created_at", "table_id", "graph_id")
NAMES = [*PROBLEMS, *TABLE_JOBS]


def repeatable(summary):
    kept = {name: value for name, value in summary.items() if name not in UNREPEATABLE}
    if kept.get("request"):
        kept["request"] = {k: v for k, v in kept["request"].items() if k not in ("table", "graph")}
    return kept


def without_additions(found, earlier):
    """A JSON value without the keys that an earlier release did not have."""
    if not (isinstance(found, dict) and isinstance(earlier, dict)):
        return found
    return {k: without_additions(v, earlier[k]) for k, v in found.items() if k in earlier}


def read_model(client, model_id, rows):
    path = f"/v1/models/{model_id}"
    replies = {
        "summary": client.get(path),
        "plain": client.send_table(f"{path}/predict", rows),
        "diagnostics": client.send_table(f"{path}/predict", rows, diagnostics=True, level=0.9),
        "effects": client.get(f"{path}/effects", params={"points": 5}),
    }
    outputs = {name: reply.raise_for_status().json() for name, reply in replies.items()}
    if outputs["summary"]["estimator"]["type"] == "sieve":
        outputs["coefficients"] = client.get(f"{path}/coefficients").raise_for_status().json()
    return outputs | {"summary": repeatable(outputs["summary"])}


def read_table(client, table_id):
    summary = repeatable(client.get(f"/v1/tables/{table_id}").raise_for_status().json())
    for request in (summary.get("simulation", {}), summary.get("study", {}).get("simulation", {})):
        request.pop("graph", None)
    return {"summary": summary, "rows": client.rows({"id": table_id})}


def solve(client, name):
    """Run one request of the golden master, and read its result."""
    if name in TABLE_JOBS:
        return read_table(client, client.run(*TABLE_JOBS[name])["id"])
    problem = PROBLEMS[name]()
    return read_model(client, client.fit(**problem.request)["id"], problem.rows)


def differences(found, expected, tolerance, at=""):
    """Where two JSON values differ. A number is compared on the scale of the list that it is in."""
    if isinstance(found, dict) and isinstance(expected, dict):
        if list(found) != list(expected):
            return [f"{at}: has {list(found)}, not {list(expected)}"]
        return [
            line
            for key in expected
            for line in differences(found[key], expected[key], tolerance, f"{at}/{key}")
        ]
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        scale = max((abs(each) for each in expected if isinstance(each, float)), default=0)
        return [
            line
            for index, pair in enumerate(zip(found, expected, strict=True))
            if not _are_close(*pair, tolerance, scale)
            for line in differences(*pair, tolerance, f"{at}/{index}")
        ]
    return (
        [] if _are_close(found, expected, tolerance, 1e-3) else [f"{at}: {found}, not {expected}"]
    )


def _are_close(found, expected, tolerance, scale):
    if isinstance(found, float) and isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance * scale)
    return not isinstance(found, list | dict) and found == expected
