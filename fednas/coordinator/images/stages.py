"""The stages of a run on images, in order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from fednas.coordinator.compression.stages import Compressor
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.finish import test
from fednas.coordinator.images.course import Course, Progress
from fednas.coordinator.images.sizing import Sizing, profile_images, size_by_rule, size_by_trial
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.private.allotment import Allotment
from fednas.coordinator.private.course import private_stages
from fednas.coordinator.profile import count_rows, undescribed
from fednas.coordinator.progress import Deadline, Rounds
from fednas.records import Record
from fednas.study import Study

if TYPE_CHECKING:
    from fednas.coordinator.stages import RunState

_CLOSING_ROUNDS = 4  # the time of these is kept back for the last round, and the larger files
_BESIDE_COMPRESSION = 0.72  # of a time limit, for all other stages


class Images(Record):
    sizing: Sizing = Field(default_factory=Sizing)
    progress: Progress = Field(default_factory=Progress)


def image_stages(
    state: "RunState", federation: Federation, study: Study, deadline: Deadline
) -> Iterator[tuple[str, Rounds]]:
    profile, sizing = state.profile, state.images.sizing
    if isinstance(federation, PrivateFederation):
        yield "profile", noisy.count_rows(profile, federation, study)
        if study.task == "regress":
            profile.numbers = profile.numbers or undescribed(study)
            if profile.numbers.scaled is None:
                allotment = Allotment.of(study, profile.rows, profile.sites)
                yield "profile", noisy.locate(profile.numbers, federation, allotment)
    else:
        yield "profile", count_rows(profile, federation, study)
        yield "profile", profile_images(sizing, profile, federation, study)
        if study.time_limit:
            own = deadline.share(_BESIDE_COMPRESSION if study.compress else 1)
            yield "profile", size_by_trial(sizing, profile, federation, study, own)
    if not sizing.rounds:
        size_by_rule(sizing, profile, study)
    space, plan = sizing.space(study, profile), sizing.plan(study, profile)
    if not state.finish.outcome:  # `fednas compress` may ask for less than a search could give
        space.check_limits()
    if isinstance(federation, PrivateFederation):
        states = state.spending, state.fit, state.finish
        yield from private_stages(*states, federation, space, plan, profile.test_rows, deadline)
        return
    assert sizing.size is not None
    # Scoring a test row with the choice and the baselines takes about as long as training on one.
    closing = sizing.size.pace * (_CLOSING_ROUNDS + profile.test_rows / sizing.size.batch)
    deadline = Deadline(deadline.at - closing)
    course = Course(state.images.progress, state.fit, federation, space, plan)
    compressor = Compressor(
        state.compression, federation, space, replace(plan, longest=sizing.rounds)
    )
    own = compressor.sparing(deadline, _BESIDE_COMPRESSION)
    yield "search", course.search(state.search, own)
    yield "fit", course.fit(own)
    yield "compress", compressor.choose(state.fit.entrants, deadline.share(0.45))
    yield "refit", course.refit(state.finish, compressor.sparing(deadline, 0.72))
    yield "recover", compressor.recover(state.finish, deadline)
    yield "test", test(state.finish, federation, profile.test_rows)
