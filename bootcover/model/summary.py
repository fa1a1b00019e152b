"""A fitted model in words and tables, laid out much as lme4 does it."""

from html import escape

import numpy as np
from scipy.special import ndtr, stdtr

from bootcover.design.holding import describe_hold
from bootcover.design.terms.relations import RELATIONS
from bootcover.design.time.choice import Time
from bootcover.families import HURDLE
from bootcover.model.covariance.satterthwaite import coefficient_df
from bootcover.model.likelihood.probing import try_probes
from bootcover.model.likelihood.quadrature import LARGEST_SHIFT, remaining_shift
from bootcover.model.results import FitResults

_TITLES = {"df": "degrees of freedom"}


class Summary(str):
    """Text that a console or a notebook shows as it is."""

    __repr__ = str.__str__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def _aligned(rows: list[list[str]], n_left: int) -> list[str]:
    """A table's lines, with the first `n_left` columns flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * n_left + ">" * (len(widths) - n_left)
    template = "".join(f"  {{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return [template.format(*row).rstrip() for row in rows]


def _title(model: FitResults) -> str:
    is_mixed = bool(model.design.terms)
    kind = "Linear" if model.problem.is_profiled else "Generalized linear"
    title = f"{kind} mixed model" if is_mixed else f"{kind} model"
    if model.problem.is_profiled and not model.family.is_linear:
        title += " of the logarithm,"
    title += " fitted by REML" if model.reml else " fitted by maximum likelihood"
    if model.quadrature > 1:
        joined = " with expectation propagation" if model.problem.is_propagated else ""
        return f"{title} (adaptive quadrature{joined}, {model.quadrature} points)"
    return f"{title} (Laplace)" if is_mixed and not model.problem.is_profiled else title


def _heading(model: FitResults) -> list[str]:
    coding = f"; {model.design.coding}" if model.design.coding else ""
    options = [
        f"{name.replace('_', ' ').capitalize()}: {value}"
        for name, value in model.design.options.items()
        if value and name not in ("time", "season", "hold", *RELATIONS)
    ]
    options += [f"Held: {describe_hold(model.hold)}"] * bool(model.hold)
    likelihood = "Restricted log-likelihood" if model.reml else "Log-likelihood"
    return [
        _title(model),
        f"Formula: {model.design.formula}",
        f"Family: {model.family.name} ({model.family.link} link){coding}",
        *options,
        f"{likelihood}: {model.loglik:.4f}   AIC: {model.aic:.2f}",
    ]


def _random_effects(model: FitResults) -> list[str]:
    rows = [["Group", "Name", "Variance", "Std.Dev.", "Corr"]]
    for block, term in ((model.random[k], model.design.terms[k]) for k in model.design.groupings):
        row = np.triu_indices(len(block.names) if term.structure.factor == "full" else 0, 1)[1]
        pairs, own = np.split(block.corr, [len(row)])
        for k, (name, sd) in enumerate(zip(block.names, block.sd, strict=True)):
            corr = " ".join(f"{r:.2f}" for r in pairs[row == k]) if k else term.structure.remark(own)
            rows.append(["" if k else block.group, name, f"{sd**2:.5g}", f"{sd:.5g}", corr])
    if model.sigma is not None and _has_residual_row(model):
        rows.append(["Residual", "", f"{model.sigma**2:.5g}", f"{model.sigma:.5g}", ""])
    if not any(row[-1] for row in rows[1:]):
        rows = [row[:-1] for row in rows]
    return ["Random effects:", *_aligned(rows, 2)] if model.design.groupings else []


def _smooths(model: FitResults) -> list[str]:
    rows = [["", "edf", "most"]]
    for structure in (model.design.terms[k].structure for k in model.design.curves):
        most = structure.width + len(structure.fixed_names)
        rows.append([structure.group, f"{model.edf[structure.group]:.2f}", str(most)])
    return ["Smooths:", *_aligned(rows, 1)] if model.design.curves else []


def _counts(model: FitResults) -> list[str]:
    design, groups = model.design, {}
    for i, term in ((k, design.terms[k]) for k in design.groupings):
        enclosing = (other.group for j, other in enumerate(design.terms) if design.nested_in(i, j))
        outer = [group for group in dict.fromkeys(enclosing) if group != term.group]
        nesting = f" (nested in {', '.join(outer)})" if outer else ""
        relation = f" (of {text})" if (text := term.structure.describe()) else ""
        groups[term.group] = f"{term.group}, {term.levels.nunique()}{nesting}{relation}"
    dropped = f" ({design.n_dropped} left out for {design.why_dropped})" if design.n_dropped else ""
    listed = [f"Groups: {'; '.join(groups.values())}"] if groups else []
    return [f"Rows: {len(design.rows)}{dropped}", *listed, *_time(design.time)]


def _time(time: Time) -> list[str]:
    if not (axis := time.own):
        possible = sorted({*(name for each in time.axes for name in each.columns), *time.left_out})
        remark = f"none, unless new rows lie past the fitted {' or '.join(possible)}"
        return [f"Time: in doubt. {time.doubt}"] if time.doubt else [f"Time: {remark}"] * bool(possible)
    first, count, undated = axis.labels[0], len(axis.labels), np.sum(~axis.dated)
    text = f"{count:,} periods from {first} to {axis.labels[-1]}" if count > 1 else f"1 period, {first}"
    text += f", {axis.season:.4g} in a cycle" * bool(axis.season > 1)
    return [f"Time: {axis.name}, {text}" + f" ({undated:,} rows have none)" * bool(undated)]


def _fixed_effects(model: FitResults) -> list[str]:
    gaussian = model.problem.is_profiled
    rows = [["", "Estimate", "Std.Error", *(["df", "t", "Pr(>|t|)"] if gaussian else ["z", "Pr(>|z|)"])]]
    df = dict(zip(model.design.x_names, coefficient_df(model.estimate), strict=True)) if gaussian else {}
    for name, coef, se in zip(model.coef.index, model.coef, model.se, strict=True):
        if name in model.design.hold:
            rows.append([name, f"{coef:.6g}", "held", *[""] * (len(rows[0]) - 3)])
            continue
        p = 2 * (stdtr(df[name], -abs(coef / se)) if gaussian else ndtr(-abs(coef / se)))
        shown = [f"{df[name]:.2f}"] if gaussian else []
        rows.append([name, f"{coef:.6g}", f"{se:.4g}", *shown, f"{coef / se:.2f}", f"{p:.3g}"])
    method = ["The degrees of freedom are Satterthwaite's."] * bool(df)
    return ["Fixed effects:", *_aligned(rows, 1), *method]


def _extras(model: FitResults) -> list[str]:
    lines = []
    for slot, extra in model.family.extras.items():
        coef = model.extra_coef(slot)
        if coef is None or (_has_residual_row(model) and slot == "dispersion"):
            continue
        title = _TITLES.get(extra.name, extra.name)
        if slot == "dispersion" and model.problem.is_profiled:
            title = "residual sd"
        elif slot == "zero":
            title = "chance of a zero" if model.family.zeros == HURDLE else "chance of an extra zero"
        if model.problem.index.extra_blocks[slot].has_slopes:
            lines.append(f"{'Logit' if extra.limits else 'Log'} {title}:")
            lines += _aligned([[str(name), f"{value:.5g}"] for name, value in coef.items()], 1)
        else:
            remark = "held" if extra.name in model.design.hold else extra.remark(coef.iloc[0])
            value = f"{extra.value(coef.to_numpy())[0]:.5g}" + (f" ({remark})" if remark else "")
            lines.append(f"{title.capitalize()}: {value}")
    return lines


def _has_residual_row(model: FitResults) -> bool:
    """Whether sigma is one sd on the scale of the random effects."""
    return (
        bool(model.design.groupings)
        and model.problem.is_profiled
        and model.sigma is not None
        and len(model.design.dispersion_names) == 1
    )


def _is_flat(model: FitResults) -> bool:
    """Whether the likelihood has almost no curvature in some direction of the random terms' parameters."""
    index = model.problem.index
    own = slice(index.factors.start, index.angles.stop)
    scale = 1 + np.abs(model.state.point[0, own])
    if any(term.structure.has_times for term in model.design.terms) and scale.max() > 100:
        return False  # sigma has gone to zero, which leaves sd / sigma free
    curvatures = np.linalg.eigvalsh(model.estimate.hessian[0, own, own] * np.outer(scale, scale))
    return bool(np.any(curvatures < 1e-3))


def _notes(model: FitResults) -> list[str]:
    notes = []
    if model.random:
        straight = ", or a smooth has no wiggles" * bool(model.design.curves)
        answer = (
            f"yes (a variance is zero, or a correlation is 1 or -1{straight})" if model.singular else "no"
        )
        notes.append(f"Singular: {answer}")
    if not model.singular and _is_flat(model):
        notes.append(
            "Weakly identified: quite different variances fit these data almost as well. "
            "Look for a term that nearly repeats another."
        )
    if model.problem.is_tempered:
        notes.append(
            "Tempered: the effects' posterior has several modes, and the Laplace approximation had no "
            "maximum. So rows of negative curvature are left out of it, which lowers the likelihood."
        )
    elif (shift := remaining_shift(model.problem, model.y, model.state)) >= LARGEST_SHIFT:
        size = f"about {shift:.1f} standard errors" if shift < 1 else "a standard error or more"
        notes.append(
            f"Approximate: more quadrature points would move these estimates or their limits by {size}."
        )
    elif np.isnan(shift):
        notes.append(
            "Approximate: quadrature with more points fails for this model, so the error is not measured. "
            "It is largest where clusters have few rows."
        )
    if count := model.problem.n_probes:
        trial = try_probes(model.estimate, count)
        error = trial.loglik_error * np.sqrt(count / trial.probes_for_loglik)
        notes.append(
            "Iterative: large factors cross, so a determinant is estimated by random probes. That moves the "
            f"estimates by about {trial.shift:.1g} standard errors, and the log-likelihood by {error:.1g}."
        )
    if model.design.is_logged:
        notes.append(str(model.design.scale_note))
    if model.design.aliased:
        notes.append(f"Left out as aliased with other columns: {', '.join(model.design.aliased)}")
    if count := model.separated_rows.sum():
        cause = (
            "are all zeros, which under a hurdle say nothing of the coefficients with huge errors"
            if model.family.zeros == HURDLE and not model.y[model.separated_rows].any()
            else "are fitted exactly, so the coefficients with huge errors are really infinite"
        )
        notes.append(f"Separation: {count} rows {cause}. The default intervals stay finite.")
    return notes


def summarise(model: FitResults) -> str:
    random = _random_effects(model) + _extras(model) + _counts(model)
    sections = [_heading(model), random, _fixed_effects(model), _smooths(model), _notes(model)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)
