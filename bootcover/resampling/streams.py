"""Random streams named by a seed and a key, so that no result depends on who computes it or when."""

import hashlib
import secrets
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from bootcover.errors import BootcoverError


def resolve_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise BootcoverError(f"The seed must be a whole number, zero or more, not {seed!r}.")
    return int(seed)


@dataclass(frozen=True)
class Stream:
    seed: int
    key: tuple[int | str, ...] = ()

    def child(self, *key: int | str) -> "Stream":
        return Stream(self.seed, (*self.key, *(part if isinstance(part, str) else int(part) for part in key)))

    def rng(self) -> np.random.Generator:
        digest = hashlib.blake2b(repr((self.seed, self.key)).encode(), digest_size=16).digest()
        return np.random.Generator(np.random.PCG64(np.frombuffer(digest, "<u4")))
