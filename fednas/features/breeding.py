"""Genetic programming: new formulas from old ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fednas.features.formulas import BINARY, Formula, Operation, evaluate

LARGEST = 7  # nodes
_ALIKE = 0.95
_IN_OWN_UNITS: tuple[Operation, ...] = ("ratio", "product", "difference")
_STANDARDISED: tuple[Operation, ...] = ("product", "sum", "difference", "minimum", "maximum")


@dataclass(frozen=True)
class Breeder:
    columns: Sequence[int]
    standardised: dict[int, Formula]  # each column as a leaf in standard deviations
    made_up_rows: Tensor  # like the federation's, but drawn from its statistics

    def simplest(self, pairs: Iterable[tuple[int, int]]) -> list[Formula]:
        formulas = []
        for pair in pairs:
            raw = tuple(Formula(operation="column", column=column) for column in pair)
            standard = tuple(self.standardised[column] for column in pair)
            formulas += [Formula(operation=one, arguments=raw) for one in _IN_OWN_UNITS]
            formulas += [Formula(operation=one, arguments=standard) for one in _STANDARDISED]
        return formulas

    def child(self, mother: Formula, father: Formula, rng: Generator) -> Formula:
        """The mother with one subtree replaced, grown or cut back."""
        nodes = list(mother.nodes())
        target = nodes[rng.integers(len(nodes))]
        operations = list(BINARY)
        binary = operations[rng.integers(len(operations))]
        match rng.integers(6):
            case 0:
                donors = list(father.nodes())
                graft = donors[rng.integers(len(donors))]
            case 1:
                graft = Formula(operation=binary, arguments=(target, father))
            case 2:
                graft = Formula(operation=binary, arguments=(target, self._leaf(rng)))
            case 3:
                graft = self._unary(target, rng)
            case 4 if len(target.arguments) == 2:
                graft = Formula(
                    operation=binary, arguments=target.arguments[:: rng.choice((1, -1))]
                )
            case _:
                graft = self._leaf(rng)
        child = _replace(mother, target, graft)
        return child if child.size() <= LARGEST and len(child.columns()) > 1 else mother

    def novel(self, formulas: Sequence[Formula], known: Sequence[Formula]) -> list[Formula]:
        """Those that order the rows unlike any known one. Bins can bend a known one as well."""
        values = evaluate([*known, *formulas], self.made_up_rows).nan_to_num()
        ranks = torch.searchsorted(values.sort().values, values).double().numpy()
        ranks -= ranks.mean(axis=1, keepdims=True)
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
        likeness = np.abs(ranks[len(known) :] @ ranks[: len(known)].T).max(axis=1)
        return [one for one, like in zip(formulas, likeness, strict=True) if like < _ALIKE]

    def knots(self, formulas: Sequence[Formula], bins: int) -> np.ndarray:
        """Quantiles of each formula, guessed without asking the sites."""
        values = evaluate(formulas, self.made_up_rows)
        levels = torch.linspace(0, 1, bins + 1, dtype=values.dtype).clamp(0.005, 0.995)
        return values.nanquantile(levels, dim=1).T.nan_to_num(0, 0, 0).numpy()

    def _leaf(self, rng: Generator) -> Formula:
        column = int(rng.choice(self.columns))
        raw = Formula(operation="column", column=column)
        return raw if rng.random() < 0.5 else self.standardised[column]

    def _unary(self, argument: Formula, rng: Generator) -> Formula:
        if rng.random() < 0.5:
            return Formula(operation="log", arguments=(argument,))
        level = self.knots([argument], 8)[0, rng.integers(1, 8)]
        return Formula(operation="threshold", arguments=(argument,), centre=float(f"{level:.4g}"))


def _replace(tree: Formula, target: Formula, graft: Formula) -> Formula:
    if tree is target:
        return graft
    arguments = tuple(_replace(argument, target, graft) for argument in tree.arguments)
    return tree.model_copy(update={"arguments": arguments})
