"""The stages of a run, in order."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from fednas.coordinator import choice
from fednas.coordinator.autoencoding import yardstick
from fednas.coordinator.autoencoding.groundwork import prepare_autoencoder
from fednas.coordinator.autoencoding.subjects import check_width
from fednas.coordinator.compression.stages import Compressor
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.finish import conclude, refit, test
from fednas.coordinator.fit import fit
from fednas.coordinator.groundwork import Groundwork, Preparation, prepare_table
from fednas.coordinator.images.course import BESIDE_COMPRESSION, Course
from fednas.coordinator.images.groundwork import prepare_images
from fednas.coordinator.insight import weigh_columns
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.private.course import private_stages
from fednas.coordinator.profile import count_rows
from fednas.coordinator.progress import Deadline, Rounds
from fednas.coordinator.search import search
from fednas.coordinator.state import RunState
from fednas.errors import UsageError
from fednas.study import Study

Stages = Iterator[tuple[str, Rounds]]

# Each stage's usual share of a run's time.
SHARES = {
    "profile": 0.03,
    "features": 0.05,
    "search": 0.17,
    "fit": 0.55,
    "columns": 0.0,
    "compress": 0.1,
    "refit": 0.08,
    "recover": 0.02,
    "test": 0.0,
}


def stages(state: RunState, federation: Federation, study: Study, deadline: Deadline) -> Stages:
    """A finished stage does nothing, so a resumed run starts here too."""
    ground = yield from _prepare(state, federation, study, deadline)
    if not state.finish.outcome:  # `fednas compress` may ask for less than a search could give
        ground.space.check_limits()
    if isinstance(federation, PrivateFederation):
        yield from _under_privacy(state, federation, ground)
    else:
        yield from _on_exact_sums(state, federation, ground)


def _prepare(
    state: RunState, federation: Federation, study: Study, deadline: Deadline
) -> Preparation:
    """The stages before the search."""
    if study.image and study.space:
        raise UsageError("A space of your own reads a table. Give images to it as a torch Dataset.")
    if study.unsupervised:
        check_width(study)
    classes = 0 if study.unsupervised else len(study.classes)
    if isinstance(federation, PrivateFederation):
        yield "profile", noisy.count_rows(state.profile, federation, study, classes)
    else:
        yield "profile", count_rows(state.profile, federation, classes)
    supervised = prepare_images if study.image else prepare_table
    own = prepare_autoencoder if study.unsupervised else supervised
    return (yield from own(state, federation, study, deadline))


def _on_exact_sums(state: RunState, federation: Federation, ground: Groundwork) -> Stages:
    space, plan, deadline, study = ground.space, ground.plan, ground.deadline, ground.space.study
    entrants, finish, given = state.fit.entrants, state.finish, (federation, space, plan)
    course = Course(state.images.progress, state.fit, *given)
    compressor = Compressor(
        state.compression, federation, space, replace(plan, longest=ground.rounds)
    )
    if study.image:
        learning = compressor.sparing(deadline, BESIDE_COMPRESSION)
        yield "search", course.search(state.search, learning)
        yield "fit", course.fit(learning)
    else:
        yield "search", search(state.search, *given, deadline.share(0.2))
        fitting = compressor.sparing(deadline, 0.8).share(0.8)
        yield "fit", fit(state.fit, *given, state.search.candidates, fitting)
    if study.unsupervised:
        yield "fit", yardstick.enter_pca(state.autoencoding.pca, state.fit, *given)
    else:
        shares = state.profile.shares
        yield "columns", weigh_columns(state.insight, *given, entrants, shares, deadline)
    yield "compress", compressor.choose(entrants, deadline.share(0.45))
    if not finish.outcome:
        yield from _refit(state, federation, ground, course, compressor.sparing(deadline, 0.72))
    yield "recover", compressor.recover(finish, deadline)
    yield "test", test(finish, federation, state.profile.test_rows)


def _refit(
    state: RunState, federation: Federation, ground: Groundwork, course: Course, deadline: Deadline
) -> Stages:
    space, study, entrants = ground.space, ground.space.study, state.fit.entrants
    winner = choice.choose(entrants, space)
    if study.task == "reconstruct":
        yardstick.refit_pca(state.finish, entrants, space)
    # A detector's threshold holds for the weights that it was set on, so those stay.
    if study.task == "detect" or (study.image and yardstick.is_pca(winner)):
        conclude(state.finish, space, ground.plan, entrants, winner)
    elif study.image:
        yield "refit", course.refit(state.finish, deadline)
    else:
        yield "refit", refit(state.finish, federation, space, ground.plan, entrants, deadline)


def _under_privacy(state: RunState, federation: PrivateFederation, ground: Groundwork) -> Stages:
    given, closing = (federation, ground.space, ground.plan), None
    if ground.space.study.unsupervised:
        closing = functools.partial(yardstick.conclude_privately, state.finish, state.fit, *given)
    states = state.spending, state.fit, state.finish
    return private_stages(*states, *given, state.profile.test_rows, ground.deadline, closing)
