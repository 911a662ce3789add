"""A run's candidates as a table."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fednas.coordinator.folder import RunFolder
from fednas.coordinator.state import RunState, load_state
from fednas.spaces.objectives import DEFAULT_OBJECTIVE


def candidates(folder: RunFolder) -> pd.DataFrame:
    """Up to the last checkpoint. Scores are on validation rows."""
    study = folder.study()
    metric = study.usual_metric  # the search scores no other
    measures = ("loss", "macs", "code_width" if study.unsupervised else "columns")
    state = load_state(folder)
    own_objective = study.objective != DEFAULT_OBJECTIVE
    return pd.DataFrame([*_searched(state, metric, measures, own_objective), *_trained(state)])


def _searched(
    state: RunState, metric: str, measures: tuple[str, ...], own_objective: bool
) -> Iterator[dict[str, Any]]:
    for number, past in enumerate(state.search.history):
        for at, genome in enumerate(past.genomes()):
            objectives = enumerate(past.objectives[at] if own_objective else ())
            yield {
                "stage": "search",
                "generation": number,
                **dict(zip(measures, past.measures[at], strict=True)),
                metric: past.scores[at],
                **{f"objective{place}": value for place, value in objectives},
                **genome.genes,
                "inputs": tuple(state.search.features[feature] for feature in genome.mask),
            }


def _trained(state: RunState) -> Iterator[dict[str, Any]]:
    names = state.search.features
    for one in state.fit.entrants:
        if one.scores:
            yield {
                "stage": "fit",
                "loss": one.scores.loss,
                **one.scores.metrics,
                **one.genome.genes,
                "inputs": tuple(names[feature] for feature in one.genome.mask) if names else None,
                "baseline": one.baseline,
                "members": one.members or None,
                **one.recipe.model_dump(),
                "rounds": one.rounds,
            }
