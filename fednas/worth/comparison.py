"""The comparisons themselves, as result.json and a site's score.json state them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from fednas.coordinator.outcome import Finalist
from fednas.coordinator.plan import plan_for_table
from fednas.coordinator.progress import Deadline
from fednas.model import TrainedModel
from fednas.rows import TEST, SiteRows
from fednas.study import Study
from fednas.worth.paired import Examiner, Lead, joined
from fednas.worth.skew import learning_rows, skew, spread_by_size
from fednas.worth.training import Course, train, train_with_care

_COMPARED = ("classify", "regress")
_FEWEST_SITES, _MOST_SITES = 3, 6
_USUAL_SECONDS, _MOST_SECONDS = 2.5, 8.0  # in a simulation
_MOST_SECONDS_AT_SITE = 15.0
_SMALLEST_BATCH = 128  # one of many sites reads less in a round than it would choose to alone
_CAUTION = 3.0  # a time limit must leave this many times the estimate


def appraise_simulation(
    study: Study, sites: Sequence[SiteRows], winner: Finalist, deadline: Deadline
) -> dict[str, Any]:
    """The keys `skew` and `comparison`. Under epsilon there are no figures for single sites."""
    if study.epsilon is not None or len(sites) < 2 or study.task not in _COMPARED:
        return {"skew": None, "comparison": None}
    return {"skew": skew(study, sites), "comparison": _compare(study, sites, winner, deadline)}


def compare_at_site(study: Study, site: SiteRows, model: TrainedModel) -> dict[str, Any] | None:
    """The federation's model beside the same network trained here alone, on the site's test rows.

    Nothing of it may leave the site. None for images, or where it is impossible or too slow.
    """
    rows = learning_rows(site)
    if model.features is None or rows in (0, len(site)) or study.task not in _COMPARED:
        return None
    study = study.model_copy(update={"epsilon": None})
    plan = plan_for_table(study, rows, sites=1)
    course = Course(plan.recipe, plan.longest, plan.batch)
    if course.seconds(model, rows, 2) > _MOST_SECONDS_AT_SITE:
        return None
    metric = study.judged_by
    examiner = Examiner(study, [site], metric)
    federated, alone = map(examiner.mark, (model, train_with_care(model, site, study, course)))
    if federated.score is None or alone.score is None:
        return None
    lead = Lead.of(federated, [alone])
    verdict = (
        f"On this site's test rows, {metric} is {federated.score:.4g} federated and "
        f"{alone.score:.4g} trained here alone: {lead.verdict}."
    )
    scores = {"metric": metric, "federated": federated.score, "alone": alone.score}
    return scores | {"lead": _stated(lead), "verdict": verdict}


def _compare(
    study: Study, sites: Sequence[SiteRows], winner: Finalist, deadline: Deadline
) -> dict[str, Any] | None:
    model, metric = winner.model, study.judged_by
    if model.features is None:  # an image network inherits its weights: no course repeats that
        return None
    if not winner.refitted or not winner.test or winner.test.metrics.get(metric) is None:
        return None
    alone = Course(winner.recipe, winner.rounds, max(winner.batch, _SMALLEST_BATCH))
    pooled = replace(alone, batch=winner.batch * len(sites))
    rows = sum(map(len, sites))
    fixed, each = pooled.seconds(model, rows, 1), alone.seconds(model, rows // len(sites), 2)
    count = int(min(max((_USUAL_SECONDS - fixed) / each, _FEWEST_SITES), _MOST_SITES, len(sites)))
    if fixed + count * each > min(_MOST_SECONDS, deadline.left() / _CAUTION):
        return None

    examiner = Examiner(study, sites, metric)
    federated = examiner.mark(model)
    everyone = joined(sites, [site.folds > TEST for site in sites])
    together = examiner.mark(train(model, everyone, study, pooled))
    loners = []
    for site in spread_by_size(sites, count):
        if deadline.left() < _CAUTION * each:
            return None
        loners.append((site, examiner.mark(train_with_care(model, site, study, alone))))
    return {
        "federated": federated.score,
        "pooled": together.score,
        "alone": [
            {
                "site": site.name,
                "rows": learning_rows(site),
                "score": marks.score,
                "lead": _stated(Lead.of(federated, [marks])),
            }
            for site, marks in loners
        ],
        "lead_over_alone": _stated(Lead.of(federated, [marks for _, marks in loners])),
        "lead_over_pooled": _stated(Lead.of(federated, [together])),
    }


def _stated(lead: Lead) -> dict[str, Any]:
    return asdict(lead) | {"verdict": lead.verdict}
