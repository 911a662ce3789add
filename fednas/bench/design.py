"""What a comparison runs: every strategy with every seed, in every swept setting."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from pydantic import Field

from fednas import plugins
from fednas.errors import UsageError
from fednas.evolution import STRATEGIES
from fednas.study import Study

Setting = dict[str, str]  # a value for each swept option, as it was written

CONTROL = "random"
_EFFORT = 0.5
_MOST_TRIALS = 100_000
_NOT_SWEPT = {"seed": "--seeds", "strategy": "--strategies", "metric": "a comparison for each"}


class BenchStudy(Study):
    site_dropout: float = Field(0.0, ge=0, lt=1)  # the chance that a site misses a training round


@dataclass(frozen=True)
class Trial:
    setting: Setting
    strategy: str
    study: BenchStudy

    @property
    def name(self) -> str:
        identity = [sorted(self.setting.items()), self.strategy, self.study.seed]
        return sha256(json.dumps(identity).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Design:
    study: BenchStudy
    strategies: list[str]
    seeds: int
    sweep: dict[str, list[str]]

    @classmethod
    def of(
        cls,
        study: Study,
        options: Mapping[str, Any],
        strategies: str | Sequence[Any],
        seeds: int,
        sweep: Mapping[str, str | Sequence[Any]],
    ) -> Self:
        given = {name: getattr(study, name) for name in study.model_fields_set}
        base = BenchStudy.of({"effort": _EFFORT, **given, **options, "compress": False})
        wanted = STRATEGIES if strategies == "all" else _listed(strategies)
        names = list(dict.fromkeys(plugins.name_of("strategy", one) for one in wanted))
        swept = {
            (name := option.strip().lstrip("-").replace("-", "_")): list(
                dict.fromkeys(_as_text(name, value) for value in _listed(values))
            )
            for option, values in sweep.items()
        }
        for name in swept.keys() & _NOT_SWEPT.keys():
            raise UsageError(f"{name} cannot be swept. Use {_NOT_SWEPT[name]}.")
        count = max(seeds, 0) * len(names) * math.prod(map(len, swept.values()))
        if not 0 < count <= _MOST_TRIALS:
            raise UsageError(
                f"That makes {count:,} trials, and 1 to {_MOST_TRIALS:,} are possible. Give at "
                "least one strategy, one seed, and one value for each --sweep NAME=A,B."
            )
        return cls(base, names, seeds, swept)

    @property
    def control(self) -> str:
        return CONTROL if CONTROL in self.strategies else self.strategies[-1]

    def settings(self) -> list[Setting]:
        combinations = itertools.product(*self.sweep.values())
        return [dict(zip(self.sweep, values, strict=True)) for values in combinations]

    def study_for(self, setting: Setting) -> BenchStudy:
        fields = BenchStudy.model_fields
        return self.study.replace(
            **{
                name: fields[name].default if text == "none" and name in fields else text
                for name, text in setting.items()
            }
        )

    def trials(self) -> Iterator[Trial]:
        for setting in self.settings():
            study = self.study_for(setting)
            for offset, strategy in itertools.product(range(self.seeds), self.strategies):
                yield Trial(
                    setting, strategy, study.replace(seed=study.seed + offset, strategy=strategy)
                )


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str):
        return [part.strip() for part in values.split(",") if part.strip()]
    return list(values)


def _as_text(option: str, value: object) -> str:
    if callable(value):
        return str(getattr(BenchStudy.of({option: value}), option))
    return "none" if str(value).lower() == "none" else str(value)
