"""Principal components by subspace iteration, which never needs a whole covariance matrix.

There are several fits side by side, each from its own rows.
"""

from typing import Self

import numpy as np
from numpy.random import Generator

from fednas.features.cells import Floats
from fednas.records import Array, Record

_SPARE = 16  # directions beyond those wanted, at least; they speed up the others
_FAINT = 0.01  # a variance that a code does not blow up to 1


class Components(Record):
    """Values count by `roots`, so that these are the components that least weighted error wants."""

    roots: Array  # [values]: the square root of each one's weight
    basis: Array  # [fits, values, directions]: orthonormal, to try next
    passes: int = 0
    means: Array  # [fits, values]
    directions: Array  # [fits, values, wanted]
    variances: Array  # [fits, wanted], falling

    @classmethod
    def start(cls, roots: Floats, wanted: int, fits: int, rng: Generator) -> Self:
        count, tried = len(roots), cls.tried(len(roots), wanted)
        basis = np.eye(count) if tried == count else np.linalg.qr(rng.normal(size=(count, tried))).Q
        return cls(
            roots=roots,
            basis=np.tile(basis, (fits, 1, 1)),
            means=np.zeros((fits, count)),
            directions=np.zeros((fits, count, wanted)),
            variances=np.zeros((fits, wanted)),
        )

    @staticmethod
    def tried(values: int, wanted: int) -> int:
        return min(values, wanted + max(_SPARE, wanted // 2))

    def probes(self) -> Floats:
        """[fits, values, directions]: of unit length, to project the unweighted values on."""
        weighted = self.roots[:, None] * self.basis
        return weighted / np.linalg.norm(weighted, axis=1, keepdims=True)

    def absorb(self, means: Floats, products: Floats) -> None:
        """`products` are the means of each value times each projection on `probes`."""
        weighted = self.roots[:, None] * self.basis
        products = products * np.linalg.norm(weighted, axis=1, keepdims=True)
        pulled = self.roots[:, None] * (products - means[..., None] * (means[:, None] @ weighted))
        within = self.basis.mT @ pulled
        variances, turns = np.linalg.eigh((within + within.mT) / 2)
        variances, turns, wanted = variances[:, ::-1], turns[..., ::-1], self.variances.shape[1]
        self.means, self.variances = means, variances[:, :wanted].clip(min=0)
        self.directions = self.basis @ turns[..., :wanted]
        self.basis = np.linalg.qr(pulled @ turns).Q
        self.passes += 1

    def maps(self, fit: int, width: int) -> tuple[Floats, Floats]:
        """From centred values to a code of about unit variance, and back."""
        directions = self.directions[fit, :, :width]
        encoder, decoder = self.roots[:, None] * directions, directions.T / self.roots
        spreads = np.sqrt(self.variances[fit, :width] + _FAINT * np.square(encoder).sum(0))
        return encoder / spreads, decoder * spreads[:, None]
