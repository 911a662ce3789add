"""What a run on images will take without a time limit, from the format and the sizes alone."""

from dataclasses import dataclass

from fednas.coordinator.compression.schedule import Schedule
from fednas.coordinator.images.course import HEAT, HEAT_COST, LONG, REFIT, WARM_UP
from fednas.coordinator.images.sizing import Sizing, size_by_rule
from fednas.coordinator.plan import Plan
from fednas.coordinator.profile import Profile
from fednas.spaces.space import Cost
from fednas.study import Study

_OTHER_ROUNDS = 12  # at most: the profile, the flips, and each stint's last
_A_STUDENT = 0.6  # of the work of training its teacher


@dataclass(frozen=True)
class Outlook:
    plan: Plan
    typical: Cost
    rounds: int
    trained: float  # networks, over all rounds
    scored: int


def outlook(study: Study, rows: int, sites: int) -> Outlook:
    classes = max(len(study.classes), 2)
    profile, sizing = Profile(sites=sites, rows=rows, classes=(rows / classes,) * classes), Sizing()
    size_by_rule(sizing, profile, study)
    space, plan = sizing.space(study, profile), sizing.plan(study, profile)
    rounds = plan.longest * (WARM_UP + HEAT / HEAT_COST + LONG + REFIT)
    trained, scored = float(plan.longest), 2 * plan.generations * plan.population
    if study.compress:
        schedule = Schedule.of(study, plan)
        rounds += schedule.rounds
        trained += (len(schedule.rungs) * schedule.trial + schedule.recovery) * _A_STUDENT
        scored += schedule.generations * schedule.population
    return Outlook(
        plan=plan,
        typical=space.cost(space.favourites()[0]),
        rounds=round(rounds) + plan.generations + _OTHER_ROUNDS,
        trained=trained,
        scored=scored,
    )
