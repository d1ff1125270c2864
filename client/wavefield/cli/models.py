"""The `models` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wavefield.cli.client import Client, item_path
from wavefield.cli.connection import Target, connect
from wavefield.cli.options import (
    AsJson,
    Level,
    ModelId,
    Most,
    Output,
    accept_for,
    hand_down,
    model_path,
    with_target,
)
from wavefield.cli.output import (
    MOST_ROWS,
    deliver_table,
    print_json,
    print_rows,
    print_summary,
    say,
)

app = typer.Typer()

NewFile = Annotated[Path, typer.Argument(dir_okay=False, help="The file to write.")]


@app.callback(invoke_without_command=True)
@with_target
def list_models(
    context: typer.Context,
    most: Most = 50,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """List the models, newest first, or act on one."""
    if context.invoked_subcommand is not None:
        return hand_down(context)
    with connect(target) as client:
        models = client.list_all("models", most)
    if as_json:
        return print_json(models)
    return print_rows(
        [
            {
                "id": model["id"],
                "created": model["created_at"][:19],
                "estimator": model["estimator"]["type"],
                "family": model.get("family"),
                "response": model["response"],
                "covariates": model["covariates"],
                "rows": model["n_rows_used"],
            }
            for model in models
        ]
    )


@app.command()
@with_target
def show(
    model: ModelId,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Say what was fitted, and how well."""
    with connect(target) as client:
        print_summary(client.get(model_path(client, model)), as_json)


@app.command()
@with_target
def report(
    model: ModelId,
    page: NewFile,
    *,
    target: Target,
) -> None:
    """Write a page of plots."""
    with connect(target) as client:
        save_report(client, model, page)


@app.command()
@with_target
def effects(
    model: ModelId,
    level: Level = 0.95,
    output: Output = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Give each fitted term on a grid, with its band."""
    _deliver_part(target, model, "/effects", {"level": level}, output, as_json)


@app.command()
@with_target
def nodes(
    model: ModelId,
    output: Output = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Give the field and the residual at each node or group."""
    params = {} if output or as_json else {"limit": MOST_ROWS + 1}
    _deliver_part(target, model, "/nodes", params, output, as_json)


@app.command()
@with_target
def export(
    model: ModelId,
    file: NewFile,
    *,
    target: Target,
) -> None:
    """Save a model as one file."""
    with connect(target) as client:
        file.write_bytes(client.call("GET", model_path(client, model, "/export")).content)
    say(f"Wrote {file}.")


@app.command("import")
@with_target
def import_model(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An exported model.")],
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Store an exported model."""
    with connect(target) as client:
        reply = client.send_file("/v1/models", file, "application/octet-stream")
    print_summary(reply.json(), as_json)


@app.command()
@with_target
def delete(
    model: Annotated[str, typer.Argument(help="A model's id.")],
    *,
    target: Target,
) -> None:
    """Delete a model."""
    with connect(target) as client:
        client.call("DELETE", item_path("models", model))
    say(f"Deleted {model}.")


def _deliver_part(
    target: Target,
    model: str,
    tail: str,
    params: dict[str, Any],
    output: Path | None,
    as_json: bool,
) -> None:
    headers = {"Accept": accept_for(output)}
    with connect(target) as client:
        reply = client.call("GET", model_path(client, model, tail), params=params, headers=headers)
    deliver_table(reply, output, as_json)


def save_report(client: Client, model: str, page: Path) -> None:
    page.write_bytes(client.call("GET", model_path(client, model, "/report")).content)
    say(f"Wrote {page}. Open it in a browser.")
