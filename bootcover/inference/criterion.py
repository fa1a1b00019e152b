"""A model at the maximum of the likelihood that a test or a profile needs."""

from bootcover.model.fitted import Model


def at_maximum(model: Model, reml: bool, quadrature: int | None = None) -> Model:
    """The model itself, or else a refit. A working model's estimates are a posterior mode, and no maximum."""
    quadrature = quadrature or model.quadrature
    if (model.reml, model.quadrature) == (reml, quadrature) and not model.is_posterior_mode:
        return model
    fitter = model.fitter.estimating(reml=reml, quadrature=quadrature)
    return model.memo.get(("maximum", reml, quadrature), lambda: fitter.fit(model.y))
