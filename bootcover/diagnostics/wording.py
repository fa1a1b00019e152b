"""A `Check` as text and as HTML."""

import textwrap
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bootcover.diagnostics.grouping import first_few, id_texts

if TYPE_CHECKING:
    from bootcover.diagnostics.checking import Check

Section = tuple[str, pd.DataFrame, list[str]]

_ENOUGH_FOR_SANDWICH = 40
_EXAMPLE_T = 2.5


def as_text(check: "Check") -> str:
    parts = []
    for heading, table, notes in _sections(check):
        parts += [
            heading,
            table.to_string(index=False),
            "\n".join(textwrap.fill(note, 110) for note in notes),
        ]
    return "\n\n".join(parts)


def as_html(check: "Check") -> str:
    parts = []
    for heading, table, notes in _sections(check):
        parts += [f"<h4>{escape(heading)}</h4>", table.to_html(index=False, border=0)]
        parts += [f"<p>{escape(note)}</p>" for note in notes]
    return "".join(parts)


def _sections(check: "Check") -> Iterator[Section]:
    yield _checks(check)
    if check.model.design.terms:
        yield _clustering(check)
    if len(check.standard_errors):
        yield _standard_errors(check)


def _number(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"


def _checks(check: "Check") -> Section:
    table, totals = check.table, check.totals
    shown = pd.DataFrame(
        {
            "check": table["check"],
            "statistic": table["statistic"],
            "observed": table["observed"].map(_number),
            "95% of replicates": table["lower"].map(_number) + " to " + table["upper"].map(_number),
            "tail probability": table["tail_probability"].map("{:.3f}".format),
            "": np.where(table["flagged"], "flagged", ""),
        }
    )
    flagged = table[table["flagged"]]
    notes = [
        f"{name}: {meaning}{'' if meaning.endswith('?') else '.'}"
        for name, meaning in zip(flagged["check"], flagged["meaning"], strict=True)
    ]
    if notes:
        notes.append(
            f"A flag is a tail probability of 0.05 or less. Among {len(table)} checks a sound model often "
            "gets one, and one fault can trip several: mend the clearest, and check again."
        )
    else:
        notes.append("Nothing is flagged. That does not prove the model: small data sets hide large faults.")
    outside = totals[(totals["observed"] < totals["lower"]) | (totals["observed"] > totals["upper"])]
    names = first_few(
        id_texts(outside.sort_values("tail_probability", kind="stable").iloc[:, : len(check.by)])
    )
    notes.append(
        f"{len(outside):,} of {len(totals):,} totals lie outside 95% of their replicates"
        f"{f' ({names})' if names else ''}. That is optimistic, since these clusters were fitted: "
        "validate holds them out."
    )
    return f"Predictive checks, by {':'.join(check.by)}", shown, notes + check.notes


def _clustering(check: "Check") -> Section:
    table, family = check.clustering, check.model.family
    unit = "trials" if check.model.design.rows.trials.max() > 1 else "rows"
    shown = pd.DataFrame(
        {"group": table["group"], "clusters": table["n_clusters"].astype(float).map(_number)}
    )
    shown["ICC, response scale"] = table["icc"].map("{:.3f}".format)
    if family.link != "identity":
        shown[f"ICC, {family.link} scale"] = table["icc_link"].map("{:.3f}".format)
    shown["design effect"] = table["design_effect"].map(_number)
    shown[f"effective {unit}"] = table["effective_n"].map(_number)
    notes = [
        "ICC: the group's share of the variance that the covariates leave. The design effect uses the "
        "response scale.",
        f"For the overall mean, {table['n'].iloc[-1]:,} {unit} count as {_number(check.effective_n)}.",
    ]
    if family.link == "log":
        notes[-1] += " That is against independent rows of the same variance, which exceeds the family's own."
    elif check.model.fitter.has_one_scalar_effect and check.design_effect > 1.005:
        notes[-1] += (
            f" On a cluster-level predictor, a t of {_EXAMPLE_T} that ignores clusters is really about "
            f"{_EXAMPLE_T / np.sqrt(check.design_effect):.2f}."
        )
    if check.model.singular:
        notes.append(
            "The fit is singular. A variance estimated at zero does not show that clusters are alike."
        )
    weights = check.credibility
    for group, part in weights.groupby("group", sort=False):
        first = part[part["term"] == part["term"].iloc[0]]["credibility"]
        notes.append(
            f"Credibility, the weight on a cluster's own data, runs from {first.min():.2f} to "
            f"{first.max():.2f} for {group} (median {first.median():.2f})."
        )
    return "What clustering costs", shown, notes


def _standard_errors(check: "Check") -> Section:
    table = check.standard_errors
    shown = table[["coefficient"]].copy()
    shown["marginal"], shown["mixed"] = (
        table[f"estimate_{kind}"].map(_number) for kind in ("marginal", "mixed")
    )
    for measure, form in (("se", _number), ("t", lambda t: "-" if np.isnan(t) else f"{t:.2f}")):
        for kind, name in (("ignoring", "ignoring"), ("gee", "GEE"), ("mixed", "mixed")):
            shown[f"{measure} {name}"] = table[f"{measure}_{kind}"].map(form)
    notes = [
        "ignoring: a GLM of independent rows. GEE: the same marginal estimates, with errors robust to "
        f"clustering by {':'.join(check.by)}."
    ]
    if table["se_gee"].isna().any():
        notes.append(
            "-: the marginal model gives no usable error, as under separation or with too few clusters."
        )
    if len(check.totals) < _ENOUGH_FOR_SANDWICH:
        notes.append(f"With only {len(check.totals)} clusters the GEE errors tend to be too small.")
    if len(check.clustering) > 1:
        notes.append("The GEE errors allow for no grouping that crosses or contains that one.")
    if check.model.family.has_trials:
        notes.append(
            "Marginal coefficients average over clusters, so they are nearer zero: compare t, not se."
        )
    return "Standard errors", shown, notes
