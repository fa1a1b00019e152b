"""Models at the maximum of the likelihood that a test or a profile needs."""

from collections.abc import Sequence
from functools import partial

from bootcover.errors import BootcoverError
from bootcover.inference.batching import with_its_batch
from bootcover.model.fitted import Fitter, Model
from bootcover.model.points.terms import are_alike, fewest_points


def at_maximum(model: Model, reml: bool) -> Model:
    """The model itself, or else a refit under the other criterion."""
    if model.reml == reml:
        return model
    return refitted_by(model.fitter.estimating(reml=reml), model)


def refitted_by(fitter: Fitter, model: Model) -> Model:
    """Another fitter's fit of the model's response."""

    def fit() -> Model:
        if not model.problem.is_profiled:  # its batch may hold fits that a finer quadrature has replaced
            return fitter.fit(model.y)
        responses = model.estimate.batch.y
        found = with_its_batch(model, fitter, lambda part: fitter.fit_many(responses[part]), len(model.y))
        if isinstance(found, BootcoverError):
            raise found
        return Model(found.fitter, found.estimate, found.loglik)  # with a memo that the batch does not keep

    return model.memo.get(fitter, fit)


def under_one_quadrature(models: Sequence[Model]) -> tuple[Model, ...]:
    """Each is refitted, if need be, with the most points that any has, and with the others' terms beside it.

    A larger model with an sd of zero then has the likelihood of the model without that term, error and all.
    """
    points = max(model.quadrature for model in models)
    if points == 1:
        return tuple(models)
    terms = [term for model in models if not model.problem.is_profiled for term in model.design.rows.terms]
    points = max(points, *(fewest_points(model.family, terms) for model in models))

    def refitted(model: Model) -> Model:
        own = model.design.rows.terms
        beside = tuple(term for term in terms if not any(are_alike(term, each) for each in own))
        is_exact = model.problem.is_profiled or not own
        if is_exact or (model.quadrature, model.problem.beside) == (points, beside):
            return model
        fitter = model.fitter.with_quadrature(points, beside)
        return model.memo.get(("quadrature", points, *beside), partial(fitter.fit, model.y))

    return tuple(map(refitted, models))
