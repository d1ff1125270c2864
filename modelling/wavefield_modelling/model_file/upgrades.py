"""The chain that brings the manifest of any earlier model file to the present version.

A step takes a manifest, with its arrays in place, and returns a new one. It imports nothing from
the estimators, and states every constant that it needs, so that it never has to change.
"""

from collections.abc import Callable
from typing import Any

from wavefield_modelling.model_file import v1_adaptive, v2_adaptive
from wavefield_modelling.model_file.v1_curves import upgrade_curves
from wavefield_modelling.model_file.v1_sieve import upgrade_sieve

Manifest = dict[str, Any]


def _from_version_1(manifest: Manifest) -> Manifest:
    """Version 2 uses the usual statistical names, and holds the constants that predictions use."""
    upgrade_predictor = {
        "adaptive": v1_adaptive.upgrade_adaptive,
        "sieve": upgrade_sieve,
        "functional": upgrade_curves,
        "neighbours": upgrade_curves,
    }[manifest["summary"]["estimator"]["type"]]
    layout, interpolation = manifest["layout"], {"max_gap": 0.25}
    variables = {
        "covariates": [each | interpolation for each in layout["covariates"]],
        "response": layout["response"] | interpolation,
    }
    return {
        "format_version": 2,
        "summary": manifest["summary"],
        "schema": layout | variables,
        "predictor": upgrade_predictor(manifest["fitted"]),
        "report_sample": manifest["portrait"],
        "ids": manifest["ids"],
    }


def _from_version_2(manifest: Manifest) -> Manifest:
    """Version 3 has families, sizes and groups. Earlier files kept no request, and no outliers."""
    summary, predictor = manifest["summary"], manifest["predictor"]
    if summary["estimator"]["type"] == "adaptive":
        predictor = v2_adaptive.upgrade_adaptive(predictor)
    no_sizes = {"exposure_column": None, "trials_column": None}
    gaussian = {"family": "gaussian", "link": "identity"}
    return manifest | {
        "format_version": 3,
        "summary": summary | gaussian | no_sizes | {"outliers": None, "request": None},
        "schema": manifest["schema"] | no_sizes | {"grouped": False},
        "predictor": predictor,
        "report_sample": manifest["report_sample"] | {"at_nodes": False},
    }


# The step from each version to the next.
_STEPS: dict[int, Callable[[Manifest], Manifest]] = {1: _from_version_1, 2: _from_version_2}
FORMAT_VERSION = max(_STEPS) + 1


def upgrade(manifest: Manifest) -> Manifest:
    while manifest["format_version"] != FORMAT_VERSION:
        manifest = _STEPS[manifest["format_version"]](manifest)
    return manifest
