"""The stages before the search, without labels: the profile, and then PCA."""

from dataclasses import replace

from fednas.coordinator.autoencoding import core, subjects
from fednas.coordinator.autoencoding.components import find_components, no_components
from fednas.coordinator.autoencoding.plan import (
    expected_rounds,
    plan_for_autoencoder,
    testing_seconds,
    within_reach,
)
from fednas.coordinator.autoencoding.profile import profile_columns, standardise
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.groundwork import Groundwork, Preparation
from fednas.coordinator.images.sizing import profile_images
from fednas.coordinator.profile import Profile
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.coordinator.state import Autoencoding, RunState
from fednas.requests.part import Split
from fednas.spaces.autoencoder import AutoencoderSpace, code_widths
from fednas.study import Study


def prepare_autoencoder(
    state: RunState, federation: Federation, study: Study, deadline: Deadline
) -> Preparation:
    own, profile = state.autoencoding, state.profile
    yield "profile", _profile(state, federation, study)
    is_private = isinstance(federation, PrivateFederation)
    if study.task == "detect" and not (study.image or is_private):
        yield "features", _find_core(own, federation, study, profile)
    assert own.subject is not None
    widest = code_widths(study, own.subject, profile.rows)[-1]
    plan = plan_for_autoencoder(study, profile)
    plan = within_reach(plan, own.subject.task.outputs, widest)
    splits = [*map(Split.without, range(plan.folds)), Split()][: 1 if is_private else None]
    if own.components is None:
        own.components = no_components(own.subject, widest, len(splits), noisy=is_private)
    finding = own.components, federation, own.subject, splits, profile.rows, deadline.share(0.2)
    yield "features", find_components(*finding)

    space = AutoencoderSpace(study, own.subject, own.components, profile.rows)
    if not study.image or is_private:
        return Groundwork(space, plan, plan.longest, deadline)
    deadline = replace(deadline, at=deadline.at - testing_seconds(study, profile))
    return Groundwork(space, plan, expected_rounds(study, profile), deadline)


def _profile(state: RunState, federation: Federation, study: Study) -> Rounds:
    own, profile, sizing = state.autoencoding, state.profile, state.images.sizing
    is_private = isinstance(federation, PrivateFederation)
    if own.subject:
        return
    if study.image:
        yield from () if is_private else profile_images(sizing, profile, federation, study)
        own.subject = subjects.of_images(study, sizing.pixels)
        return
    yield from profile_columns(profile, federation, study)
    assert profile.numbers is not None and profile.numbers.scaled is not None
    if is_private or not len(profile.numbers.terms):
        own.subject = subjects.of_table(study, profile, profile.numbers.scaled)
    else:
        own.subject = subjects.of_table(study, profile, standardise(profile.numbers, federation))
        yield Note(done=1)


def _find_core(own: Autoencoding, federation: Federation, study: Study, profile: Profile) -> Rounds:
    while own.subject and own.narrowings < core.ROUNDS:
        own.subject = core.narrowed(own.subject, federation, study, profile)
        own.narrowings += 1
        yield Note()
