"""A private run from its search on, and the account that it gives of its spending."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import Field

from fednas.coordinator.entrant import Entrant
from fednas.coordinator.federation import PrivateFederation
from fednas.coordinator.finish import Finish, conclude, test
from fednas.coordinator.fit import Fit
from fednas.coordinator.plan import Plan
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.private.contest import Contest
from fednas.coordinator.progress import Deadline, Rounds
from fednas.privacy.budget import meaning
from fednas.privacy.ledger import BudgetSpent
from fednas.records import Record
from fednas.requests.part import LEARNING_FOLDS, Split
from fednas.rows import TEST
from fednas.spaces.space import Space
from fednas.study import Study
from fednas.tasks.scores import Scores

logger = logging.getLogger(__name__)


class Spending(Record):
    epsilon: float = 0.0
    stages: dict[str, float] = Field(default_factory=dict)  # shares of the learning rows' budget
    stopped_early: bool = False

    def summary(self, study: Study) -> dict[str, Any]:
        """For result.json."""
        if study.epsilon is None:
            return {"epsilon": None, "delta": None}
        return self.model_dump() | {
            "delta": study.delta,
            "unit": "person" if study.group else "row",
            "meaning": meaning(self.epsilon, study.delta, person=bool(study.group)),
        }


def private_stages(
    spending: Spending,
    fit: Fit,
    finish: Finish,
    federation: PrivateFederation,
    space: Space,
    plan: Plan,
    test_rows: int,
    deadline: Deadline,
    closing: Callable[[Entrant], Rounds] | None = None,
) -> Iterator[tuple[str, Rounds]]:
    """With `closing`, fold 0 never trains, and is left for that to conclude the run on."""
    allotment = Allotment.of(space.study, plan.rows, plan.sites)
    contest = Contest(fit, federation, space, plan, allotment)

    def close(stage: str) -> None:
        spent = 1 - federation.ledger.left(LEARNING_FOLDS) - sum(spending.stages.values())
        spending.stages.setdefault(stage, round(spent, 4))

    if not finish.outcome:
        if warning := allotment.warning():
            logger.warning("%s", warning)
        close("profile")
        yield "search", _up_to_the_cap(contest.search(deadline.share(0.4)), spending, fit)
        close("search")
        folds = Split.without(0).folds if closing else LEARNING_FOLDS
        yield "fit", _up_to_the_cap(contest.fit(deadline, folds), spending, fit)
        if closing:
            yield "fit", _up_to_the_cap(closing(contest.leader()), spending, fit)
    close("fit")
    if not finish.outcome:
        winner = contest.leader()
        if winner.rounds > allotment.search_steps:
            finish.refitted = [winner.number]
        for entrant in fit.entrants:
            entrant.optimiser = None
        conclude(finish, space, plan, fit.entrants, winner)
    yield "test", _test(finish, federation, test_rows)
    spending.epsilon = federation.ledger.epsilon()


def _up_to_the_cap(rounds: Rounds, spending: Spending, fit: Fit) -> Rounds:
    """Once a site will give no more, the best model so far is the result."""
    if spending.stopped_early:
        return
    try:
        yield from rounds
    except BudgetSpent as spent:
        first = fit.entrants[0]
        if first.weights is None:
            raise
        logger.warning("%s The run ends with the best model so far.", spent)
        first.scores = first.scores or Scores(rows=0, loss=1.0, loss_error=0.0, metrics={})
        spending.stopped_early = True


def _test(finish: Finish, federation: PrivateFederation, test_rows: int) -> Rounds:
    """Test rows have paid only for being counted, so their scores get all the rest."""
    assert finish.outcome is not None
    federation.price = federation.ledger.left([TEST])
    try:
        for note in test(finish, federation, test_rows):
            for one in finish.outcome.winner, *finish.outcome.baselines.values():
                if one.test and federation.deviations:
                    one.test.allow_for(federation.deviations[0])
            yield note
    except BudgetSpent as spent:
        logger.warning("%s The model has no test score.", spent)
        yield from test(finish, federation, test_rows=0)
