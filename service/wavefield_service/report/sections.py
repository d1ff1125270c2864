"""Which figures a model's report shows, and what each says."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavefield_core.estimators.data import Categories
from wavefield_core.estimators.predictor import Effect
from wavefield_modelling.model import Model
from wavefield_service.report import plots

LEVEL = 0.95
POINTS = 400
MOST_DOTS = 2000
SCALES = {"identity": "", "log": "log mean of ", "logit": "log odds of "}


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    image: str


@dataclass(frozen=True)
class Section:
    heading: str
    pictures: list[Picture]
    remark: str = ""


def draw_sections(model: Model) -> list[Section]:
    effects = [each for each in model.predictor.effects(POINTS, LEVEL) if each.axes]
    with plots.DRAWING:
        sections = [
            Section("Example forecasts", list(_forecasts(model))),
            Section(
                "Effects", [_effect(model, effect) for effect in effects], _scale_remark(model)
            ),
            Section("How well it fits", [_agreement(model), *_correlogram(model)]),
        ]
    return [section for section in sections if section.pictures]


def _scale_remark(model: Model) -> str:
    name, exposure = model.schema.response.name, model.schema.exposure_column
    match model.predictor.response_family.link:
        case "log":
            return (
                f"Effects add up on the scale of the logarithm of the mean of {name}"
                + (f" per unit of {exposure}" if exposure else "")
                + ". A rise of 0.1 multiplies it by 1.11, and one of 0.69 doubles it."
            )
        case "logit":
            return (
                f"Effects add up on the scale of the log odds of {name}. A rise of 0.1 multiplies "
                "the odds by 1.11, and one of 0.69 doubles them."
            )
        case _:
            return f"Effects are in the units of {name}."


def _effect(model: Model, effect: Effect) -> Picture:
    scale = SCALES[model.predictor.response_family.link]
    label = f"effect on {scale}{model.schema.response.name}"
    axis = effect.axes[0]
    if len(effect.axes) > 1:
        caption = "The term over both axes, as colour"
        caption += ", averaged over its other covariates." if len(effect.axes) > 2 else "."
        return Picture(effect.term, caption, plots.heat_map(effect, label))
    if isinstance(axis, Categories):
        caption = "Each category, with its 95% interval."
        if len(axis.values) > plots.MOST_LEVELS:
            caption += f" The {plots.MOST_LEVELS} strongest of {len(axis.values):,} are shown."
        return Picture(effect.term, caption, plots.levels(effect, axis, label))
    rug = model.report_sample.rugs.get(axis.name)
    caption = "With its 95% band" + ("." if rug is None else "; the ticks show where the data lie.")
    return Picture(effect.term, caption, plots.curve(effect, axis, rug, label))


def _agreement(model: Model) -> Picture:
    sample = model.report_sample
    step = -(-sample.observed.size // MOST_DOTS)
    observed, predicted = (each.ravel()[::step] for each in (sample.observed, sample.predicted))
    if sample.at_nodes:
        source = f"at their own {'groups' if model.schema.grouped else 'nodes'}, which flatters it"
    else:
        sizes = model.schema.size_column
        source = f"from their covariates{f' and {sizes}' if sizes else ''} alone"
    return Picture(
        "Observed against predicted",
        f"{len(sample.observed):,} rows that the model learned from, predicted {source}. "
        "Cross-validation measures the error on new rows.",
        plots.agreement(observed, predicted, model.schema.response.name),
    )


def _correlogram(model: Model) -> Iterator[Picture]:
    sample = model.report_sample
    own = np.array(model.summary.get("residual_autocorrelation") or [], dtype=np.float64)
    along_graph = sample.along_graph and not len(own)
    correlation = own if len(own) else sample.correlation
    if np.isfinite(correlation).any():
        yield Picture(
            "Residual correlation by " + ("graph distance" if along_graph else "lag"),
            "How alike the parts are that the covariates leave unexplained. Bars near 0 mean "
            f"that {'nodes' if along_graph else 'rows'} are independent.",
            plots.correlogram(correlation, "edges apart" if along_graph else "rows apart"),
        )


def _forecasts(model: Model) -> Iterator[Picture]:
    sample, response = model.report_sample, model.schema.response
    if sample.lower is None or sample.upper is None or response.grid is None:
        return
    for row, band in enumerate(zip(sample.lower, sample.upper, strict=True)):
        yield Picture(
            f"Example {row + 1}",
            "A row of the fit, drawn at random. The band should hold 95% of whole new curves.",
            plots.forecast(
                response.grid, sample.observed[row], sample.predicted[row], band, response.name
            ),
        )
