"""Slow, obvious dense likelihoods. The linear predictor is `fixed + loadings @ u`, u ~ N(0, I)."""

import numpy as np
from scipy import integrate, special, stats


def differentiate(function, at, step=1e-2):
    """First and second derivatives, elementwise, by five-point differences."""
    far_left, left, centre, right, far_right = (function(at + k * step) for k in range(-2, 3))
    first = (far_left - 8 * left + 8 * right - far_right) / (12 * step)
    second = (-far_left + 16 * left - 30 * centre + 16 * right - far_right) / (12 * step**2)
    return first, second


def find_mode(density, fixed, loadings):
    """The mode of u given the data, the joint log-density there, and the observed information."""

    def joint(u):
        return density(fixed + loadings @ u).sum() - u @ u / 2

    u = np.zeros(loadings.shape[1])
    for _ in range(200):
        first, second = differentiate(density, fixed + loadings @ u)
        information = np.eye(len(u)) - (loadings.T * second) @ loadings
        # Where the log-density is convex, Newton's own step could lead to a saddle.
        is_peak = np.linalg.eigvalsh(information)[0] > 0.1
        safe = information if is_peak else np.eye(len(u)) + (loadings.T * np.abs(second)) @ loadings
        step = np.linalg.solve(safe, loadings.T @ first - u)
        if np.abs(step).max() < 1e-9:
            return u, joint(u), information
        step /= max(1, np.abs(loadings @ step).max())
        u = u + step
    raise AssertionError("The dense search for the mode did not converge.")


def laplace(density, fixed, loadings):
    _, joint, information = find_mode(density, fixed, loadings)
    return joint - np.linalg.slogdet(information)[1] / 2


def integrated(density, fixed, loadings, nodes=None):
    """For one effect per cluster: adaptive Gauss-Hermite quadrature, or with no `nodes` the integral."""
    mode, _, information = find_mode(density, fixed, loadings)
    spread = np.diag(information) ** -0.5
    member = loadings != 0
    unaffected = density(fixed)[~member.any(axis=1)].sum()

    def log_integrand(z):
        u = mode + spread * z
        return density(fixed + loadings @ u) @ member + stats.norm.logpdf(u) + np.log(spread)

    if nodes is None:
        peak = log_integrand(0)
        area, _ = integrate.quad_vec(lambda z: np.exp(log_integrand(z) - peak), -12, 12, epsabs=1e-10)
        return unaffected + np.sum(peak + np.log(area))
    terms = [
        log_integrand(z) + z**2 / 2 + np.log(weight)
        for z, weight in zip(*special.roots_hermitenorm(nodes), strict=True)
    ]
    return unaffected + special.logsumexp(terms, axis=0).sum()


def least_squares(y, x, covariance):
    """Generalised least squares: the coefficients and their covariance."""
    weighted = np.linalg.solve(covariance, x)
    vcov = np.linalg.inv(x.T @ weighted)
    return vcov @ weighted.T @ y, vcov


def gaussian(y, x, covariance, *, reml, profile_scale):
    """The log-likelihood at the best coefficients and, if asked, at the best multiple of `covariance`."""
    coef, vcov = least_squares(y, x, covariance)
    residual = y - x @ coef
    scale = 1.0
    if profile_scale:
        scale = residual @ np.linalg.solve(covariance, residual) / (len(y) - reml * len(coef))
    loglik = stats.multivariate_normal.logpdf(residual, cov=scale * covariance)
    return loglik + reml * np.linalg.slogdet(2 * np.pi * scale * vcov)[1] / 2
