"""The commands that do statistics: fit, predict, simulate and study."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from wavefield.cli.client import Client, CommandFailed, item_path, table_type
from wavefield.cli.connection import Target, connect
from wavefield.cli.models import save_report
from wavefield.cli.options import (
    AsJson,
    Edges,
    EdgeWeights,
    Encoding,
    Level,
    ModelId,
    Output,
    accept_for,
    assignments,
    check_folder,
    json_or_text,
    model_path,
    names,
    with_target,
)
from wavefield.cli.output import (
    MOST_ROWS,
    deliver_table,
    print_notes,
    print_summary,
    say,
)

app = typer.Typer()

TableFile = Annotated[
    Path,
    typer.Argument(exists=True, dir_okay=False, help="A table: CSV, TSV, JSON, Parquet or Arrow."),
]
RequestFile = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, help="The request, as a JSON file.")
]


def _repeated(*flags: str, metavar: str, help: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=help, default_factory=list, show_default=False
    )


@app.command()
@with_target
def fit(
    nodes: TableFile,
    *,
    response: Annotated[str, typer.Option(help="The column to predict.")],
    covariates: Annotated[
        list[str], _repeated(metavar="A,B", help="What to predict it from. A map needs none.")
    ],
    edges: Edges = None,
    id_column: Annotated[str, typer.Option(help="The column that names the nodes.")] = "id",
    estimator: Annotated[
        str | None,
        typer.Option(
            show_default="adaptive, or functional for curves",
            help="adaptive, sieve, neighbours or functional.",
        ),
    ] = None,
    family: Annotated[
        str | None,
        typer.Option(
            show_default="auto",
            help="gaussian, poisson, negative_binomial, gamma, tweedie or binomial.",
        ),
    ] = None,
    exposure_column: Annotated[
        str | None, typer.Option(help="A column of expected counts, population or time at risk.")
    ] = None,
    trials_column: Annotated[
        str | None, typer.Option(help="A column of trials, of which the response succeeded.")
    ] = None,
    unknown_nodes: Annotated[
        str | None,
        typer.Option(show_default="error", help="For nodes that the table lacks: drop or keep."),
    ] = None,
    categorical: Annotated[
        list[str], _repeated(metavar="A,B", help="Numbers that are categories.")
    ],
    curves: Annotated[
        list[str], _repeated(metavar="NAME=PREFIX", help="A curve spread over columns, as x=x_.")
    ],
    filters: Annotated[
        list[str], _repeated("--filter", metavar="COLUMN=VALUE", help="Keep only such rows.")
    ],
    fields: Annotated[
        list[str],
        _repeated(
            "--set", metavar="FIELD=VALUE", help="Any field of the request, as estimator.level=3."
        ),
    ],
    weight_column: Annotated[str | None, typer.Option(help="A column of row weights.")] = None,
    edge_weights: EdgeWeights = False,
    cross_validate: Annotated[
        bool, typer.Option("--cross-validate", help="Also measure the error on held-out rows.")
    ] = False,
    fold_column: Annotated[
        str | None, typer.Option(help="Cross-validate on the folds that this column labels.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write a page of plots to this file.")
    ] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Fit a model to a table, and say what it found."""
    table_type(nodes)
    check_folder(report)
    body: dict[str, Any] = {
        "response": response,
        "covariates": names(covariates),
        "id_column": id_column,
        "estimator": None if estimator is None else {"type": estimator},
        "categorical": names(categorical),
        "curves": {name: {"prefix": p} for name, p in assignments("--curves", curves).items()},
        "filter": assignments("--filter", filters),
        "weight_column": weight_column,
        "cross_validate": cross_validate,
    }
    optional = {
        "family": family,
        "exposure_column": exposure_column,
        "trials_column": trials_column,
        "unknown_nodes": unknown_nodes,
        "fold_column": fold_column,
    }
    body |= {name: value for name, value in optional.items() if value is not None}
    _set_fields(body, fields)
    with connect(target) as client:
        table = client.store_table(nodes, encoding)
        print_notes(table["notes"])
        body["table"] = table["id"]
        if edges is not None:
            body["graph"] = client.store_graph(edges, encoding, weights=edge_weights)["id"]
        summary = client.run_job("/v1/fits", body)
        print_summary(summary, as_json)
        if report is not None:
            save_report(client, summary["id"], report)


@app.command()
@with_target
def predict(
    model: ModelId,
    rows: TableFile,
    diagnostics: Annotated[
        bool, typer.Option("--diagnostics", help="Add standard errors and intervals.")
    ] = False,
    level: Level = 0.95,
    exceeds: Annotated[
        float | None,
        typer.Option(help="Add the probability that the rate, or expected value, is above this."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the parts of the linear predictor.")
    ] = False,
    output: Output = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Predict each row of a table."""
    media_type, accept = table_type(rows), accept_for(output)
    with connect(target) as client:
        summary = client.get(model_path(client, model))
        route = item_path("models", summary["id"], "/predict")
        reply = client.send_file(
            route,
            rows,
            media_type,
            encoding,
            accept,
            diagnostics=diagnostics,
            level=level,
            exceeds=exceeds,
            explain=explain or None,
        )
    deliver_table(reply, output, as_json, summary.get("grids", {}).get(summary["response"]))


def _add_table_command(name: str, route: str, summary: str, nested_in: str | None) -> None:
    """Simulations and studies differ only in where the request holds its graph."""

    @app.command(name, help=summary)
    @with_target
    def run(
        request: RequestFile,
        *,
        edges: Edges = None,
        edge_weights: EdgeWeights = False,
        fields: Annotated[
            list[str],
            _repeated("--set", metavar="FIELD=VALUE", help="Change a field of the request."),
        ],
        output: Output = None,
        encoding: Encoding = None,
        as_json: AsJson = False,
        target: Target,
    ) -> None:
        accept = accept_for(output)
        body = _read_request(request)
        _set_fields(body, fields)
        with connect(target) as client:
            if edges is not None:
                path = ["graph"] if nested_in is None else [nested_in, "graph"]
                graph = client.store_graph(edges, encoding, weights=edge_weights)
                _set(body, path, graph["id"])
            _deliver_result(client, client.run_job(route, body), accept, output, as_json)


_add_table_command("simulate", "/v1/simulations", "Draw random fields or curves.", None)
_add_table_command("study", "/v1/studies", "Compare estimators on simulated data.", "simulation")


def _deliver_result(
    client: Client, table: dict[str, Any], accept: str, output: Path | None, as_json: bool
) -> None:
    say(f"Stored {table['n_rows']:,} rows as the table {table['id']}.")
    print_notes(table["notes"])
    params = {} if output or as_json else {"limit": MOST_ROWS + 1}
    rows = item_path("tables", table["id"], "/rows")
    deliver_table(
        client.call("GET", rows, params=params, headers={"Accept": accept}), output, as_json
    )


def _read_request(path: Path) -> dict[str, Any]:
    try:
        body = json.loads(path.read_bytes(), parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise CommandFailed(f"{path} is not JSON: {error}.") from error
    if not isinstance(body, dict):
        raise CommandFailed(f"{path} must hold one JSON object, in braces.")
    return body


def _set_fields(body: dict[str, Any], fields: list[str]) -> None:
    for path, value in assignments("--set", fields).items():
        _set(body, path.split("."), json_or_text(value))


def _set(body: dict[str, Any], path: list[str], value: object) -> None:
    for step in path[:-1]:
        if not isinstance(body.get(step), dict):
            body[step] = {}
        body = body[step]
    body[path[-1]] = value
