"""Fits agree with lme4, glmmTMB and nlme."""

import pytest
from support.references import (
    FURTHER,
    PUBLIC,
    SIMULATED,
    assert_agrees,
    assert_agrees_on_parameters,
    fit_like,
    load_fits,
    needs_public_data,
)

SIMULATED_FITS = load_fits(SIMULATED)
PUBLIC_FITS = load_fits(PUBLIC)
FURTHER_FITS = load_fits(FURTHER)
PUBLIC_FURTHER_FITS = load_fits(PUBLIC, "families.json")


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


@pytest.mark.parametrize("name", FURTHER_FITS)
def test_further_families_on_simulated_data(name):
    reference = FURTHER_FITS[name]
    assert_agrees(fit_like(reference, FURTHER / "data.csv"), reference)


@needs_public_data
@pytest.mark.parametrize("name", PUBLIC_FURTHER_FITS)
def test_further_families_on_public_data(name):
    reference = PUBLIC_FURTHER_FITS[name]
    renamed = {"dispersion_coef": reference.get("glmmtmb_dispersion_coef")}
    renamed |= {key.split()[-1]: value for key, value in reference.get("extra", {}).items()}
    model = fit_like(reference, PUBLIC / "data" / reference["data"])
    assert_agrees_on_parameters(model, reference | {key: value for key, value in renamed.items() if value})
    for block in model.random:
        assert list(block.sd) == pytest.approx(reference["sd"][block.group], rel=2e-3, abs=2e-3)
