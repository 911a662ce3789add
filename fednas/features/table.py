"""From a table's raw cells to the standardised values that every candidate network draws on."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fednas.features.formulas import Formula, evaluate
from fednas.records import Array, Record

MISSING = -2  # the code of a missing category
FAR = 1e6  # standardised values stop here, so that they stay finite as float32
USUAL = 5.0  # standard deviations; a network sees nothing further out


class Terms(Record):
    """Some of a table's columns, then some formulas over it."""

    columns: Array = Field(default_factory=lambda: np.zeros(0, np.int64))
    formulas: tuple[Formula, ...] = ()

    def __len__(self) -> int:
        return len(self.columns) + len(self.formulas)

    def evaluate(self, table: Tensor) -> Tensor:
        """[rows, terms], as float64."""
        chosen = table[:, torch.tensor(self.columns)]
        if not self.formulas:
            return chosen
        return torch.cat([chosen, evaluate(self.formulas, table).T], dim=1)

    def only(self, positions: Array) -> "Terms":
        count = len(self.columns)
        formulas = tuple(self.formulas[at - count] for at in positions[positions >= count])
        return Terms(columns=self.columns[positions[positions < count]], formulas=formulas)

    def sources(self, position: int) -> set[int]:
        if position < len(self.columns):
            return {int(self.columns[position])}
        return self.formulas[position - len(self.columns)].columns()


class Scaled(Record):
    """Terms with a centre and a scale each."""

    terms: Terms
    centre: Array
    scale: Array

    def evaluate(self, table: Tensor) -> Tensor:
        """Centred before the cast to float32, so that a column near 1e9 keeps its detail."""
        values = self.terms.evaluate(table).sub_(torch.tensor(self.centre))
        return values.div_(torch.tensor(self.scale)).clamp_(-FAR, FAR).float()

    def only(self, positions: Array) -> "Scaled":
        return Scaled(
            terms=self.terms.only(positions),
            centre=self.centre[positions],
            scale=self.scale[positions],
        )


class Hidden(Record):
    """A layer of rectified units."""

    weight: Array
    bias: Array


class LearntCode(Record):
    """An autoencoder's encoder, over all numeric columns. It takes the components' place."""

    hidden: Hidden
    components: Array


class Features(Record):
    """The prepared table: each term, then principal components, then missing-value flags."""

    scaled: Scaled  # a category keeps its code
    fill: Array  # for a missing cell: a number's mean, which is 0, or MISSING
    mixed: Array  # the terms that the components are made of
    hidden: Hidden | None = None  # of a learnt code, whose units follow the mixed terms
    components: Array  # [mixed and hidden, components]
    flagged: Array  # the terms that have missing cells

    def macs(self, components: int) -> int:
        """To extract so many."""
        shared = self.hidden.weight.size if self.hidden and components else 0
        return shared + components * len(self.components)

    def prepare(self, table: Tensor) -> Tensor:
        values = self.scaled.evaluate(table)
        missing = values.isnan()
        values = torch.where(missing, torch.tensor(self.fill), values)
        mixed = values[:, torch.tensor(self.mixed)].clamp(-USUAL, USUAL)
        if self.hidden:
            units = mixed @ torch.tensor(self.hidden.weight) + torch.tensor(self.hidden.bias)
            mixed = torch.cat([mixed, units.relu()], dim=1)
        flags = missing[:, torch.tensor(self.flagged)].float()
        return torch.cat([values, mixed @ torch.tensor(self.components), flags], dim=1)
