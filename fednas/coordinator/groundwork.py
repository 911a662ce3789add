"""What the stages before the search leave for those after it, and those stages for a table."""

from collections.abc import Generator
from dataclasses import dataclass

from fednas.coordinator.autoencoding.pretraining import learn_code
from fednas.coordinator.construct import construct
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.plan import Plan, plan_for_table
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.profile import levels_of, profile_table
from fednas.coordinator.progress import Deadline, Rounds
from fednas.coordinator.state import RunState
from fednas.features.summary import summarise
from fednas.spaces.custom import CustomSpace
from fednas.spaces.space import Space
from fednas.spaces.table import TableSpace
from fednas.study import Study


@dataclass(frozen=True)
class Groundwork:
    space: Space
    plan: Plan
    rounds: int  # that training should take, as a time limit may end it before the plan does
    deadline: Deadline  # less the time that the test will need


Preparation = Generator[tuple[str, Rounds], None, Groundwork]  # each stage, with its name


def prepare_table(
    state: RunState, federation: Federation, study: Study, deadline: Deadline
) -> Preparation:
    profile = state.profile
    if isinstance(federation, PrivateFederation):
        yield "profile", noisy.profile_table(profile, federation, study)
        state.construction.built = noisy.nothing_built()
    else:
        yield "profile", profile_table(profile, federation, study)
        known = federation, study, profile
        yield "features", learn_code(state.pretraining, *known, deadline.share(0.2))
        yield "features", construct(state.construction, *known, deadline.share(0.1))
    plan = plan_for_table(study, profile.rows, profile.sites, profile.task().balance)
    return Groundwork(table_space(state, study), plan, plan.longest, deadline)


def table_space(state: RunState, study: Study) -> Space:
    profile, built = state.profile, state.construction.built
    assert profile.categories is not None and profile.numbers and profile.links and built
    names = [column.name for column in study.columns]
    found = profile.categories, profile.numbers, profile.links, built, state.pretraining.code
    summary = summarise(names, levels_of(study), *found)
    return (CustomSpace if study.space else TableSpace)(study, profile.task(), summary)
