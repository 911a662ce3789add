"""The study: everything that defines a run, validated once, from a file, flags or keywords."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from fednas.study.data_options import DataOptions
from fednas.study.privacy_options import PrivacyOptions
from fednas.study.roster import Roster
from fednas.study.schema import Schema
from fednas.study.search_options import SearchOptions

_USUAL_METRICS = {
    "classify": "accuracy",
    "regress": "r2",
    "reconstruct": "mse",
    "detect": "separation",
}
_TASKS_OF_METRIC = {"r2": ("regress",), "mse": ("regress", "reconstruct")}
_TASKS_OF_OPTION = {
    "kind": ("reconstruct", "detect"),
    "error_scale": ("reconstruct",),
    "false_alarm": ("detect",),
    "max_features": ("classify", "regress"),
    "space": ("classify", "regress"),
}


class Study(Roster, Schema, PrivacyOptions, SearchOptions, DataOptions):
    """Options, public schema and roster, under one flat set of keys."""

    format: Literal[1] = 1

    @classmethod
    def given(cls, study: "Study | str | Path | None") -> "Study":
        """As an argument names it: itself, its file, or nothing for the defaults."""
        return cls.read(study) if isinstance(study, str | Path) else study or cls()

    @model_validator(mode="after")
    def _metric_fits_task(self) -> Self:
        if self.metric and self.task == "detect":
            raise ValueError("A detector is chosen without labels, so by no metric. Drop --metric")
        fitting = _TASKS_OF_METRIC.get(self.metric or "", ("classify",))
        if self.task and self.metric and self.task not in fitting:
            raise ValueError(
                f"The metric {self.metric} does not fit the task {self.task}. "
                "Choose another --metric or --task"
            )
        return self

    @model_validator(mode="after")
    def _no_option_is_idle(self) -> Self:
        for name, tasks in _TASKS_OF_OPTION.items():
            is_set = getattr(self, name) != type(self).model_fields[name].default
            if self.task and is_set and self.task not in tasks:
                raise ValueError(
                    f"--{name.replace('_', '-')} is for the task {' or '.join(tasks)}, not "
                    f"{self.task}. Drop it, or choose another --task"
                )
        if self.task and self.learns_code and (self.epsilon or self.image or self.space):
            raise ValueError(
                "A code is learnt as a feature only for tables, without --epsilon or --space. "
                "Drop --code-width"
            )
        if self.kind == "contractive" and self.epsilon:
            raise ValueError(
                "A contractive autoencoder reads each row twice, which private training does not "
                "allow. Choose another --kind, such as denoising"
            )
        return self

    @property
    def learns_code(self) -> bool:
        """Whether a supervised search first learns a code, to have it as a feature."""
        return bool(self.code_width) and not self.unsupervised

    @property
    def usual_metric(self) -> str:
        """The one that every score of the task has, however brief."""
        return _USUAL_METRICS[self.task or "classify"]

    @property
    def judged_by(self) -> str:
        return self.metric or self.usual_metric
