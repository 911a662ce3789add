"""What result.json says of a finished run."""

import itertools
import statistics
from importlib.metadata import version
from typing import Any

from fednas.coordinator.compression.account import summarise_compression
from fednas.coordinator.insight import importance
from fednas.coordinator.outcome import Finalist
from fednas.coordinator.state import RunState
from fednas.study import Study
from fednas.tasks import Detect


def summarise_run(
    state: RunState, study: Study, events: list[dict[str, Any]], model_bytes: int
) -> dict[str, Any]:
    outcome, profile = state.finish.outcome, state.profile
    assert outcome is not None
    winner = outcome.winner
    model = _describe(winner, study)
    baselines = {name: _describe(one, study) for name, one in outcome.baselines.items()}
    if winner.test and (confusion := winner.test.tables.get("confusion")):
        commonest = profile.classes.index(max(profile.classes))
        accuracy = sum(confusion[commonest]) / max(winner.test.rows, 1)
        description = f"always {study.classes[commonest]}"
        baselines["constant"] = {"description": description, "test": {"accuracy": accuracy}}
    is_labelled_detector = study.task == "detect" and (model["test"] or {}).get("auroc") is not None
    return {
        "format": 1,
        "task": study.task,
        "metric": study.judged_by,
        "test": model["test"],
        "test_metric": "auroc" if is_labelled_detector else study.judged_by,
        "model": model | {"bytes": model_bytes},
        "front": [
            _describe(one, study) | {"chosen": one is winner, "test": one.test and one.test.metrics}
            for one in outcome.front
        ],
        "baselines": baselines,
        **({"pca": _by_width(state.autoencoding.pca, study)} if study.unsupervised else {}),
        "compression": summarise_compression(outcome, study),
        "importance": importance(state.insight, state.search, winner.inputs),
        "data": {
            "sites": profile.sites,
            "rows": profile.rows,
            "test_rows": winner.test.rows if winner.test else 0,
        },
        "stages": summarise_stages(events),
        "privacy": {
            "secure_aggregation": study.secure_aggregation and profile.sites > 1,
            **state.spending.summary(study),
        },
        "rounds": len(events),
        "seconds": round(state.seconds, 2),
        "seconds_per_round": statistics.median(event["seconds"] for event in events),
        "versions": {name: version(name) for name in ("fednas", "flwr", "torch", "pymoo", "numpy")},
    }


def summarise_stages(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rounds, time and each site's traffic, by stage."""
    summaries = []
    for name, group in itertools.groupby(events, key=lambda event: event["stage"]):
        rounds = list(group)
        totals = {
            key: round(sum(event[key] for event in rounds), 3)
            for key in ("seconds", "bytes_down", "bytes_up")
        }
        summaries.append({"name": name, "rounds": len(rounds), **totals})
    return summaries


def _by_width(scores: dict[int, float | None], study: Study) -> list[dict[str, Any]]:
    return [
        {"code_width": width, "validation": {study.judged_by: score}}
        for width, score in scores.items()
    ]


def _describe(finalist: Finalist, study: Study) -> dict[str, Any]:
    width, task = finalist.model.network.code_width(), finalist.model.task
    return {
        "description": finalist.description,
        **({"code_width": width} if width else {}),
        **({"threshold": task.threshold} if isinstance(task, Detect) else {}),
        "features": [study.columns[column].name for column in finalist.model.columns],
        "inputs": finalist.inputs,
        "macs": finalist.macs,
        "parameters": finalist.model.network.parameters(),
        "training": finalist.recipe.model_dump() | {"rounds": finalist.rounds},
        "refitted": finalist.refitted,
        "validation": finalist.validation.metrics,
        "test": finalist.test.metrics if finalist.test else None,
    }
