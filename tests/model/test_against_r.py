"""Fits agree with lme4, glmmTMB and nlme."""

import pytest
from support.references import PUBLIC, SIMULATED, assert_agrees, fit_like, load_fits, needs_public_data

SIMULATED_FITS = load_fits(SIMULATED)
PUBLIC_FITS = load_fits(PUBLIC)


@pytest.mark.parametrize("name", SIMULATED_FITS)
def test_simulated_data(name):
    reference = SIMULATED_FITS[name]
    assert_agrees(fit_like(reference, SIMULATED / "data.csv"), reference)


@needs_public_data
@pytest.mark.parametrize("name", PUBLIC_FITS)
def test_public_data(name):
    reference = PUBLIC_FITS[name]
    model = fit_like(reference, PUBLIC / "data" / reference["data"])
    assert_agrees(model, reference)
    assert model.singular == any(0 in block["sd"] for block in reference["random"])
