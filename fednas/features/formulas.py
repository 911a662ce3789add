"""Small expression trees over columns. They travel as data and are never run as code."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Self

import torch
from pydantic import ConfigDict, model_validator
from torch import Tensor

from fednas.records import Record

Operation = Literal[
    "column", "sum", "difference", "product", "ratio", "minimum", "maximum", "log", "threshold"
]
BINARY: dict[Operation, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "difference": torch.sub,
    "product": torch.mul,
    "ratio": lambda a, b: torch.where(b == 0, torch.nan, a / b),  # missing rather than infinite
    "minimum": torch.minimum,
    "maximum": torch.maximum,
}
_SIGNS = {"sum": "+", "difference": "-", "product": "*", "ratio": "/"}


class Formula(Record):
    """A leaf is `(column - centre) / scale`; a threshold compares its argument with `centre`."""

    model_config = ConfigDict(frozen=True)

    operation: Operation
    arguments: tuple["Formula", ...] = ()
    column: int = 0
    centre: float = 0.0
    scale: float = 1.0

    @model_validator(mode="after")
    def _has_its_arguments(self) -> Self:
        expected = 2 if self.operation in BINARY else int(self.operation != "column")
        if len(self.arguments) != expected:
            raise ValueError(f"{self.operation} takes {expected} arguments")
        return self

    def nodes(self) -> Iterator["Formula"]:
        yield self
        for argument in self.arguments:
            yield from argument.nodes()

    def size(self) -> int:
        return sum(1 for _ in self.nodes())

    def columns(self) -> set[int]:
        return {node.column for node in self.nodes() if node.operation == "column"}

    def text(self, names: Sequence[str]) -> str:
        """For people to read. z(x) is x in standard deviations from its mean."""
        plain = [argument.text(names) for argument in self.arguments]
        wrapped = [
            f"({text})" if argument.operation in (*_SIGNS, "threshold") else text
            for argument, text in zip(self.arguments, plain, strict=True)
        ]
        match self.operation:
            case "column":
                raw = (self.centre, self.scale) == (0, 1)
                return names[self.column] if raw else f"z({names[self.column]})"
            case "log":
                return f"log(1 + |{plain[0]}|)"
            case "threshold":
                return f"{wrapped[0]} > {self.centre:.4g}"
            case "minimum" | "maximum":
                return f"{self.operation[:3]}({', '.join(plain)})"
            case _:
                return f" {_SIGNS[self.operation]} ".join(wrapped)


def evaluate(formulas: Sequence[Formula], table: Tensor) -> Tensor:
    """[formulas, rows], from [rows, columns]; NaN where a value is missing."""

    @functools.cache  # hundreds of formulas share a few leaves
    def leaf(column: int, centre: float, scale: float) -> Tensor:
        return (table[:, column] - centre) / scale

    return torch.stack([_value(formula, leaf) for formula in formulas])


def _value(formula: Formula, leaf: Callable[[int, float, float], Tensor]) -> Tensor:
    values = [_value(argument, leaf) for argument in formula.arguments]
    match formula.operation:
        case "column":
            return leaf(formula.column, formula.centre, formula.scale)
        case "log":
            return (1 + values[0].abs()).log()
        case "threshold":
            return (values[0] > formula.centre).to(values[0].dtype)
        case _:
            return BINARY[formula.operation](*values)
