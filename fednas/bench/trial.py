"""One strategy with one seed: its search over secure sums, judged at several budgets."""

import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from fednas.bench.design import BenchStudy, Setting, Trial
from fednas.bench.referee import Cube, Referee, Verdict
from fednas.bench.sites import Unreliable
from fednas.channel import Channel
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.fitness import estimator_for
from fednas.coordinator.groundwork import table_space
from fednas.coordinator.plan import Plan, plan_for_table
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.progress import Deadline
from fednas.coordinator.search import Generation, best_found, generations, search
from fednas.coordinator.stages import stages
from fednas.coordinator.state import RunState
from fednas.data import Simulation, Source, load_simulation
from fednas.flower.engines import federate
from fednas.privacy.ledger import Ledger
from fednas.rows import SiteRows
from fednas.spaces.space import Space

BUDGETS = (0.25, 0.5, 1.0)  # shares of the generations
SEARCH_SHARE = 0.3  # of a privacy budget


class Standing(BaseModel):
    """Had the search ended here."""

    budget: float
    test_score: float | None
    hypervolume: float
    macs: int
    features: int
    model: str
    epsilon_spent: float | None
    rounds: int
    scorings: int
    training_steps: int
    training_macs: int


class TrialResult(BaseModel):
    format: Literal[1] = 1
    setting: Setting
    strategy: str
    seed: int
    metric: str
    seconds: float
    standings: list[Standing]


@dataclass(frozen=True)
class Searched:
    history: list[Generation]
    referee: Referee


def load(data: Sequence[Source], test: Source | None, study: BenchStudy) -> Simulation:
    """Trials of one seed share their splits, which in a real private run would be secret."""
    return load_simulation(data or study.data, study, test=test, secret=b"%d" % study.seed)


def run_trial(trial: Trial, data: Sequence[Source], test: Source | None) -> TrialResult:
    started = time.monotonic()
    searched = run_search(load(data, test, trial.study))
    space, history = searched.referee.space, searched.history
    ends = [math.ceil(budget * len(history)) for budget in BUDGETS]
    cube = Cube.of(space)
    fields = [cube.finalists(best_found(history[:end])) for end in ends]
    verdicts = searched.referee.judge([genome for field in fields for genome in field])
    metric = trial.study.judged_by
    standings = []
    for budget, end, field in zip(BUDGETS, ends, fields, strict=True):
        judged: list[Verdict] = [verdicts[genome] for genome in field]
        # Under privacy all tie, and the first is the one that the search's noisy scores favour.
        chosen, work = min(judged, key=lambda one: one.validation), history[end - 1].work
        standings.append(
            Standing(
                budget=budget,
                test_score=chosen.test.metrics.get(metric),
                hypervolume=cube.hypervolume(
                    [(one.test_loss, one.cost.macs, one.cost.columns) for one in judged]
                ),
                macs=chosen.cost.macs,
                features=chosen.cost.columns,
                model=space.describe(field[judged.index(chosen)]),
                epsilon_spent=chosen.epsilon,
                rounds=work.rounds,
                scorings=work.scorings,
                training_steps=work.steps,
                training_macs=work.macs,
            )
        )
    return TrialResult(
        setting=trial.setting,
        strategy=trial.strategy,
        seed=trial.study.seed,
        metric=metric,
        seconds=round(time.monotonic() - started, 2),
        standings=standings,
    )


def run_search(simulation: Simulation) -> Searched:
    study, searched = simulation.study, list[Searched]()
    assert isinstance(study, BenchStudy)
    federate(
        study,
        simulation.sites,
        functools.partial(Unreliable, dropout=study.site_dropout),
        lambda channel: searched.append(_search(channel, study, simulation.sites)),
    )
    return searched[0]


def _search(channel: Channel, study: BenchStudy, sites: Sequence[SiteRows]) -> Searched:
    state, budget = RunState(), study.budget()
    ledger = Ledger(None, budget=budget) if budget else None
    federation = PrivateFederation(channel, 0, ledger) if ledger else Federation(channel)
    for stage, rounds in stages(state, federation, study, Deadline()):
        if stage == "search":
            break
        list(rounds)
    space, plan = _space_and_plan(state, study)
    if isinstance(federation, PrivateFederation):
        # In place of a private run's contest, so that a sweep over epsilon changes only the noise.
        allotment = Allotment.of(study, plan.rows, plan.sites)
        recipe = allotment.recipe(plan.recipe, space.cost(space.baselines()["fixed"]))
        count = generations(study, plan) * estimator_for(study).rounds
        federation.price = SEARCH_SHARE / count
        rounds = search(state.search, federation, space, replace(plan, recipe=recipe), Deadline())
    list(rounds)
    referee = Referee(study, sites, space, _for_finalists(plan, study), ledger)
    return Searched(state.search.history, referee)


def _space_and_plan(state: RunState, study: BenchStudy) -> tuple[Space, Plan]:
    profile, sizing = state.profile, state.images.sizing
    if study.image:
        return sizing.space(study, profile), sizing.plan(study, profile)
    space = table_space(state, study)
    return space, plan_for_table(study, profile.rows, profile.sites, profile.task().balance)


def _for_finalists(plan: Plan, study: BenchStudy) -> Plan:
    """A dozen of them train in every trial, so each gets less than in a run."""
    if study.image:
        return replace(plan, longest=8 * (every := max(1, plan.longest // 64)), check_every=every)
    return replace(plan, batch=math.ceil(plan.batch / 2), longest=math.ceil(0.7 * plan.longest))
