"""The stages of a run without labels: those of tables or of images, with PCA before and beside."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from fednas.coordinator import choice
from fednas.coordinator.autoencoding import core, subjects, yardstick
from fednas.coordinator.autoencoding.components import find_components, no_components
from fednas.coordinator.autoencoding.plan import (
    expected_rounds,
    plan_for_autoencoder,
    testing_seconds,
    within_reach,
)
from fednas.coordinator.autoencoding.profile import profile_columns, standardise
from fednas.coordinator.compression.stages import Compressor
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.finish import conclude, refit, test
from fednas.coordinator.fit import fit
from fednas.coordinator.images.course import Course
from fednas.coordinator.images.sizing import profile_images
from fednas.coordinator.plan import Plan
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.private.course import private_stages
from fednas.coordinator.profile import Profile, count_rows
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.coordinator.search import search
from fednas.features.pca import Components
from fednas.records import Record
from fednas.requests.part import Split
from fednas.spaces.autoencoder import AutoencoderSpace, Subject, code_widths
from fednas.study import Study

if TYPE_CHECKING:
    from fednas.coordinator.stages import RunState

Stages = Iterator[tuple[str, Rounds]]


class Autoencoding(Record):
    subject: Subject | None = None
    narrowings: int = 0
    components: Components | None = None
    pca: dict[int, float | None] = Field(default_factory=dict)  # its validation score, by width


def autoencoder_stages(
    state: "RunState", federation: Federation, study: Study, deadline: Deadline
) -> Stages:
    subjects.check_width(study)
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
    if not state.finish.outcome:  # `fednas compress` may ask for less than a search could give
        space.check_limits()
    if isinstance(federation, PrivateFederation):
        judging = state.finish, state.fit, federation, space, plan
        closing = functools.partial(yardstick.conclude_privately, *judging)
        states, tested = (state.spending, state.fit, state.finish), profile.test_rows
        yield from private_stages(*states, federation, space, plan, tested, deadline, closing)
        return
    yield from _learn(state, federation, space, plan, deadline)
    yield "test", test(state.finish, federation, profile.test_rows)


def _profile(state: "RunState", federation: Federation, study: Study) -> Rounds:
    own, profile, sizing = state.autoencoding, state.profile, state.images.sizing
    unlabelled = study.model_copy(update={"classes": ()})
    if is_private := isinstance(federation, PrivateFederation):
        yield from noisy.count_rows(profile, federation, unlabelled)
    else:
        yield from count_rows(profile, federation, unlabelled)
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


def _learn(
    state: "RunState",
    federation: Federation,
    space: AutoencoderSpace,
    plan: Plan,
    deadline: Deadline,
) -> Stages:
    study, entrants, finish = space.study, state.fit.entrants, state.finish
    usual = replace(plan, longest=expected_rounds(study, state.profile)) if study.image else plan
    compressor = Compressor(state.compression, federation, space, usual)
    course = Course(state.images.progress, state.fit, federation, space, plan)
    if study.image:
        deadline = replace(deadline, at=deadline.at - testing_seconds(study, state.profile))
        learning = compressor.sparing(deadline, 0.7)
        yield "search", course.search(state.search, learning)
        yield "fit", course.fit(learning)
    else:
        yield "search", search(state.search, federation, space, plan, deadline.share(0.15))
        fitting = compressor.sparing(deadline, 0.8).share(0.8)
        yield "fit", fit(state.fit, federation, space, plan, state.search.candidates, fitting)
    yield "fit", yardstick.enter_pca(state.autoencoding.pca, state.fit, federation, space, plan)
    yield "compress", compressor.choose(entrants, deadline.share(0.4))

    winner, refitting = choice.choose(entrants, space), compressor.sparing(deadline, 0.7)
    if study.task == "reconstruct":
        yardstick.refit_pca(finish, entrants, space)
    # A detector's threshold holds for the weights that it was set on, so those stay.
    if study.task == "detect" or (study.image and yardstick.is_pca(winner)):
        if not finish.outcome:
            conclude(finish, space, plan, entrants, winner)
    elif study.image:
        yield "refit", course.refit(finish, refitting)
    else:
        yield "refit", refit(finish, federation, space, plan, entrants, refitting)
    yield "recover", compressor.recover(finish, deadline)
