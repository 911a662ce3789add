"""The stages before the search, for images."""

from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.groundwork import Groundwork, Preparation
from fednas.coordinator.images.course import BESIDE_COMPRESSION
from fednas.coordinator.images.sizing import profile_images, size_by_rule, size_by_trial
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.profile import undescribed
from fednas.coordinator.progress import Deadline
from fednas.coordinator.state import RunState
from fednas.study import Study

_CLOSING_ROUNDS = 4  # the time of these is kept back for the last round, and the larger files


def prepare_images(
    state: RunState, federation: Federation, study: Study, deadline: Deadline
) -> Preparation:
    profile, sizing = state.profile, state.images.sizing
    if not isinstance(federation, PrivateFederation):
        yield "profile", profile_images(sizing, profile, federation, study)
        if study.time_limit:
            own = deadline.share(BESIDE_COMPRESSION if study.compress else 1)
            yield "profile", size_by_trial(sizing, profile, federation, study, own)
    elif study.task == "regress":
        profile.numbers = profile.numbers or undescribed(study)
        if profile.numbers.scaled is None:
            allotment = Allotment.of(study, profile.rows, profile.sites)
            yield "profile", noisy.locate(profile.numbers, federation, allotment)
    if not sizing.rounds:
        size_by_rule(sizing, profile, study)
    if sizing.size and sizing.size.pace:
        # Scoring a test row with the choice and the baselines takes as long as training on one.
        rounds = _CLOSING_ROUNDS + profile.test_rows / sizing.size.batch
        deadline = Deadline(deadline.at - rounds * sizing.size.pace)
    space, plan = sizing.space(study, profile), sizing.plan(study, profile)
    return Groundwork(space, plan, sizing.rounds, deadline)
