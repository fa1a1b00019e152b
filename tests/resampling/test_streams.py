"""Keyed random streams."""

import numpy as np
import pytest

import bootcover as bc
from bootcover.resampling.streams import Stream, resolve_seed


def test_a_stream_depends_on_its_key_and_not_on_how_it_was_reached():
    assert Stream(1).child("a", 2).rng().random() == Stream(1).child("a").child(np.int64(2)).rng().random()


def test_neighbouring_seeds_and_keys_give_unrelated_numbers():
    keys = [(), (0,), (0, 0), (1,), ("1",), (1, 2), (2, 1), (12,), ("a", "b"), ("ab",)]
    numbers = [Stream(seed).child(*key).rng().random(4000) for seed in (0, 1, 2**70) for key in keys]
    assert np.abs(np.triu(np.corrcoef(numbers), 1)).max() < 4.5 / np.sqrt(4000)


@pytest.mark.parametrize("seed", [-1, 1.5, "1", True])
def test_a_seed_must_be_a_whole_number(seed):
    with pytest.raises(bc.BootcoverError, match="seed"):
        resolve_seed(seed)
