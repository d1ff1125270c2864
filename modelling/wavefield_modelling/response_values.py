"""The response with its weights and sizes: which rows tell something, and what a family allows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from wavefield_core.arrays import Flags, Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Numbers, Sample
from wavefield_core.families import COUNT_FAMILIES
from wavefield_formats.columns.cells import as_numbers
from wavefield_formats.tables.origins import place
from wavefield_formats.wording import counted, quoted
from wavefield_modelling.specs.fit_spec import FitSpec


def with_weights(sample: Sample, table: pa.Table, name: str, notes: list[str]) -> Sample:
    """Positive weights, and the response hidden where the weight was 0."""
    weights, present = as_numbers(table, name), sample.response.present
    unusable = present & ~(weights >= 0)
    if unusable.any():
        raise InvalidInput(
            f"Column {quoted(name)}, {place(table, int(unusable.argmax()))}, has a missing or "
            "negative weight. Give each row with a response a weight of 0 or more."
        )
    weightless = present & (weights == 0)
    if weightless.any():
        notes.append(f"Left out {counted(int(weightless.sum()), 'row')} with a weight of 0.")
        sample = sample.hiding(weightless)
    return replace(sample, weights=np.where(sample.response.present, weights, 1.0))


def with_family(sample: Sample, spec: FitSpec, table: pa.Table, notes: list[str]) -> Sample:
    """The sample with the request's family and sizes, once its values are known to suit them."""
    sample, response = replace(sample, family=spec.family), sample.response
    if not isinstance(response, Numbers):
        return sample
    _check_response(response, spec, table)
    if spec.size_column is None:
        return sample
    are_trials = spec.trials_column is not None
    sizes = Numbers(spec.size_column, as_numbers(table, spec.size_column))
    _refuse(
        table,
        sizes,
        response.present & ~sizes.present,
        f"Give each row with a response its {size_noun(are_trials)}, or leave the response empty",
    )
    # A row with no response is not learned from, so it may hold a code such as -999.
    sizes.values[~response.present & _impossible_sizes(sizes.values, are_trials)] = np.nan
    check_sizes(table, sizes, are_trials=are_trials)
    excess = (response.values > sizes.values) & (are_trials | (sizes.values == 0))
    if excess.any():
        _refuse(
            table,
            response,
            excess,
            f"{quoted(sizes.name)} is {sizes.values[excess.argmax()]:.15g} there, and "
            + ("successes cannot outnumber trials" if are_trials else "that allows only 0")
            + ". Correct one of the two, or leave the response empty",
        )
    if (empty := response.present & (sizes.values == 0)).any():
        notes.append(
            f"Did not learn from {counted(int(empty.sum()), 'row')} where {quoted(sizes.name)} is "
            "0: a response of 0 tells nothing there. Such a row can be predicted."
        )
        sample = sample.hiding(empty)
    return replace(sample, trials=sizes) if are_trials else replace(sample, exposure=sizes)


def size_noun(are_trials: bool) -> str:
    return "number of trials" if are_trials else "exposure"


def check_sizes(table: pa.Table, sizes: Numbers, *, are_trials: bool) -> None:
    """Refuse an exposure or a number of trials that cannot be. A missing one passes."""
    rule = "Trials must be a whole number," if are_trials else "An exposure must be"
    faulty = _impossible_sizes(sizes.values, are_trials)
    _refuse(table, sizes, faulty, f"{rule} 0 or more: correct it")


def _impossible_sizes(sizes: Floats, are_trials: bool) -> Flags:
    return (sizes < 0) | _fractional(sizes) if are_trials else sizes < 0


def _fractional(values: Floats) -> Flags:
    return values > np.floor(values)


def _check_response(response: Numbers, spec: FitSpec, table: pa.Table) -> None:
    values, family = response.values, spec.family
    if spec.size_field:
        subject, remedy = (
            f"A fit with {spec.size_field}",
            f"remove {spec.size_field} and any family",
        )
    elif family in ("auto", "gaussian"):
        return
    else:
        subject, remedy = f"The family {family!r}", 'set "family": "gaussian"'
    faults = [(values < 0, f"{subject} takes no negative response. Empty the cell, or {remedy}")]
    if spec.trials_column is not None:
        advice = "Successes are whole numbers. Multiply a share by its trials, and round"
        faults.append((_fractional(values), advice))
    elif family == "binomial":
        advice = (
            "With no trials_column, a binomial response is 0 or 1. Give the number of successes "
            "as the response, and name the column of trials"
        )
        faults.append((_fractional(values) | (values > 1), advice))
    elif family == "gamma":
        advice = 'The family \'gamma\' takes only values above 0. Set "family": "tweedie"'
        faults.append((values == 0, advice))
    elif family in COUNT_FAMILIES and spec.weight_column is None:
        advice = (
            f'The family {family!r} takes whole numbers. For amounts, set "family": "tweedie"; for '
            "a ratio of counts, name its denominator as weight_column"
            + (" in place of exposure_column" if spec.exposure_column else "")
        )
        faults.append((_fractional(values), advice))
    for faulty, advice in faults:
        _refuse(table, response, faulty, advice)


def _refuse(table: pa.Table, variable: Numbers, faulty: Flags, advice: str) -> None:
    """Name the first faulty cell, if there is one."""
    if not (n_faulty := np.count_nonzero(faulty)):
        return
    row = int(faulty.argmax())
    value = variable.values[row]
    found = "no value" if np.isnan(value) else repr(float(value)).removesuffix(".0")
    more = f" (the first of {n_faulty:,} such rows)" if n_faulty > 1 else ""
    raise InvalidInput(
        f"Column {quoted(variable.name)}, {place(table, row)}, has {found}{more}. {advice}."
    )
