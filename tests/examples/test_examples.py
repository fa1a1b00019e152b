import pandas as pd
import pytest

import bootcover as bc


@pytest.mark.parametrize("name", ["tanks", "fleets", "fleets_next", "salamanders", "claims", "grunfeld"])
def test_an_example_is_complete_and_untouched_by_edits_to_an_earlier_copy(name):
    first = bc.example(name)
    kept = first.copy()
    first.iloc[:, -1] = 0
    pd.testing.assert_frame_equal(bc.example(name), kept)
    assert kept.notna().all(axis=None)


def test_next_year_has_every_old_fleet_and_six_new_ones():
    history, upcoming = bc.example("fleets"), bc.example("fleets_next")
    assert set(history.fleet) < set(upcoming.fleet)
    assert (history.fleet.nunique(), len(upcoming)) == (60, 66)
    assert "claims" not in upcoming


def test_an_unknown_example_gets_the_nearest_name():
    with pytest.raises(bc.BootcoverError, match="Did you mean 'fleets'"):
        bc.example("fleet")
