"""Numbers and metrics as a reader sees them."""

from dataclasses import dataclass

_NAMES = {"auroc": "AUROC", "f1": "F1", "r2": "R²", "mse": "MSE", "rmse": "RMSE", "mae": "MAE"}
_PERCENTAGES = ("accuracy", "balanced_accuracy", "flagged")
_THREE_DECIMALS = ("auroc", "average_precision", "f1", "r2", "separation")


@dataclass(frozen=True)
class Metric:
    key: str

    def __str__(self) -> str:
        return _NAMES.get(self.key, self.key.replace("_", " "))

    @property
    def title(self) -> str:
        return str(self)[0].upper() + str(self)[1:]

    @property
    def scale(self) -> int:
        return 100 if self.key in _PERCENTAGES else 1

    @property
    def with_unit(self) -> str:
        return f"{self}, %" if self.key in _PERCENTAGES else str(self)

    def text(self, value: float | None) -> str:
        if value is None:
            return "undefined"
        if self.key in _PERCENTAGES:
            return f"{value:z.1%}"
        if self.key in _THREE_DECIMALS:
            return f"{value:z.3f}"
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:z.4g}"

    def gap(self, value: float | None) -> str:
        """A difference between two scores."""
        return self.text(value).replace("%", " points")


def capitalised(name: str) -> str:
    return "PCA" if name == "pca" else name.capitalize()


def short(value: float, digits: int = 3) -> str:
    """Such as 0.25, 1.5k or 20M."""
    for unit, letter in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if unit <= abs(value) < 1000 * unit:
            return f"{float(f'{value / unit:.{digits}g}'):g}{letter}"
    return f"{float(f'{value:.{digits}g}'):zg}"


def size(count: float) -> str:
    text = short(count)
    return f"{text[:-1]} {text[-1]}B" if text[-1].isalpha() else f"{text} B"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
