"""Gathers what the templates show. They escape every value, so users' text stays text."""

from collections.abc import Sequence
from typing import Any

import jinja2

from fednas.coordinator.outcome import Outcome
from fednas.evolution.strategy import Candidate
from fednas.report import wording
from fednas.report.course import front_chart, population_chart, progress_chart
from fednas.report.diagram import boxes
from fednas.report.quality import confusion, quality_charts
from fednas.report.ranking import beside_alone, beside_baselines
from fednas.report.rebuilding import column_errors, distribution_chart, width_chart
from fednas.study import Study

Events = list[dict[str, Any]]

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fednas.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "short": wording.short,
    "size": wording.size,
    "duration": wording.duration,
    "counted": wording.counted,
    "percent": "{:.1%}".format,
    "metric": wording.Metric,
}


def finished_page(study: Study, result: dict[str, Any], outcome: Outcome, events: Events) -> bytes:
    """`result` is the content of result.json."""
    winner = outcome.winner
    scores = winner.test or winner.validation
    classes = ("normal", "anomaly") if study.task == "detect" else study.classes
    return render(
        "finished.html",
        study=study,
        result=result,
        scores=scores,
        absences=len({event["sites"] for event in events}) > 1,
        metric=wording.Metric(result["metric"]),
        by_width=width_chart(result) if study.unsupervised else None,
        distribution=distribution_chart(scores, result["model"].get("threshold")),
        by_column=column_errors(scores, result["model"]["features"]),
        ranking=beside_baselines(result, outcome),
        alone=beside_alone(result),
        confusion=confusion(scores, study.classes),
        quality=quality_charts(scores, classes, study.target or "the target"),
        network=boxes(winner.model.network),
        losses=[member.validation.loss for member in outcome.front],
        front=front_chart(result),
        progress=progress_chart(events, private=study.epsilon is not None),
    )


def unfinished_page(
    study: Study, events: Events, stages: Events, candidates: Sequence[Candidate]
) -> bytes:
    """`stages` are as in result.json, and `candidates` are the search's latest."""
    return render(
        "unfinished.html",
        study=study,
        last=events[-1] if events else None,
        stages=stages,
        progress=progress_chart(events, private=study.epsilon is not None),
        population=population_chart(candidates),
    )


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")
