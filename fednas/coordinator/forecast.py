"""What a run will take, from its schema and sizes alone. The search decides the rest."""

from dataclasses import dataclass

from fednas.channel import MOST_COARSE_SITES
from fednas.coordinator.autoencoding.components import PRIVATE_PASSES
from fednas.coordinator.autoencoding.plan import autoencoder_outlook, plan_for_autoencoder
from fednas.coordinator.compression.schedule import Schedule
from fednas.coordinator.images.forecast import outlook
from fednas.coordinator.plan import plan_for_table
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.profile import Profile
from fednas.spaces.space import Cost
from fednas.study import Study

_PREPARING = 32  # rounds at most, to profile columns, evolve formulas and profile those
_CLOSING = 5  # rounds: screening, the ensemble, column importance, the test, the delivery
_START = 4.0  # seconds
_WORD, _FLOAT = 8, 4  # bytes: a masked value going up, a weight coming down


@dataclass(frozen=True)
class Forecast:
    rounds: int  # at most
    bytes_up: int  # for each site
    bytes_down: int
    seconds: float  # of computing, with all sites on two cores


def forecast(study: Study, rows: int, sites: int) -> Forecast:
    """`rows` are those outside the test."""
    plan = plan_for_table(study, rows, sites)
    numbers = sum(column.kind != "category" for column in study.columns)
    levels = sum(min(len(column.categories), 48) for column in study.columns)
    inputs = numbers + 8 * min(numbers, 64) + levels
    # A typical finalist has one layer of 64 units, over a part of a wide table's columns.
    weights = (min(inputs, 600) + max(len(study.classes), 1)) * 64
    if study.unsupervised and not study.image:
        plan = plan_for_autoencoder(study, Profile(rows=rows, sites=sites))
        values = numbers + sum(len(column.categories) for column in study.columns)
        weights = min(2 * values * 128, 400_000) + 10_000
    work = plan.work(Cost(macs=weights, parameters=weights, columns=0))
    if study.image:
        ahead = (autoencoder_outlook if study.unsupervised else outlook)(study, rows, sites)
        weights, work = ahead.typical.parameters, ahead.plan.work(ahead.typical)
    if study.image and study.epsilon is None:
        rounds, trained, scored = ahead.rounds, ahead.trained, ahead.scored
    elif study.epsilon is None:
        racing = plan.heats * min(plan.entrants * plan.folds * plan.longest, plan.heat_work / work)
        trained = plan.generations * (plan.subnets + 1) + 0.8 * racing + 2 * plan.longest
        scored = plan.generations * plan.population
        rounds = _PREPARING + plan.generations + (plan.heats + 1) * (plan.longest + 1)
        if study.compress:
            schedule = Schedule.of(study, plan)
            rounds += schedule.rounds
            trained += plan.folds * schedule.trial + schedule.recovery
    else:
        shares = Allotment.of(study, rows, sites)
        searching = shares.generations * (shares.search_steps + 1)
        trained, scored = searching * shares.population + shares.fit_steps, 0
        rounds = 7 + study.unsupervised * (PRIVATE_PASSES + 1) + searching + shares.fit_steps
    return Forecast(
        rounds=rounds + _CLOSING,
        bytes_up=round(
            trained
            * weights
            * (_WORD if study.epsilon or sites > MOST_COARSE_SITES else _WORD // 2)
        ),
        bytes_down=round((trained + scored) * weights * _FLOAT),
        seconds=min(_START + (trained + scored / 3) * work, study.time_limit or float("inf")),
    )
