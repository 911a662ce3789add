"""The stages of a run, in order, and the state that they work on."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from fednas.coordinator.autoencoding.pretraining import Pretraining, learn_code
from fednas.coordinator.autoencoding.stages import Autoencoding, autoencoder_stages
from fednas.coordinator.compression.stages import Compression, Compressor
from fednas.coordinator.construct import Construction, construct
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.finish import Finish, refit, test
from fednas.coordinator.fit import Fit, fit
from fednas.coordinator.images.stages import Images, image_stages
from fednas.coordinator.insight import Insight, weigh_columns
from fednas.coordinator.plan import plan_for_table
from fednas.coordinator.private import profile as noisy
from fednas.coordinator.private.course import Spending, private_stages
from fednas.coordinator.profile import Profile, count_rows, levels_of, profile_table
from fednas.coordinator.progress import Deadline, Rounds
from fednas.coordinator.search import Search, search
from fednas.errors import UsageError
from fednas.features.summary import summarise
from fednas.records import Record
from fednas.spaces.custom import CustomSpace
from fednas.spaces.space import Space
from fednas.spaces.table import TableSpace
from fednas.study import Study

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


class RunState(Record):
    """A checkpoint is this value, saved."""

    format: Literal[1] = 1
    settings: dict[str, str] = Field(default_factory=dict)  # a digest of each, from the study
    rounds: int = 0
    seconds: float = 0.0
    profile: Profile = Field(default_factory=Profile)
    construction: Construction = Field(default_factory=Construction)
    pretraining: Pretraining = Field(default_factory=Pretraining)
    search: Search = Field(default_factory=Search)
    fit: Fit = Field(default_factory=Fit)
    insight: Insight = Field(default_factory=Insight)
    compression: Compression = Field(default_factory=Compression)
    finish: Finish = Field(default_factory=Finish)
    images: Images = Field(default_factory=Images)
    autoencoding: Autoencoding = Field(default_factory=Autoencoding)
    spending: Spending = Field(default_factory=Spending)


def stages(
    state: RunState, federation: Federation, study: Study, deadline: Deadline
) -> Iterator[tuple[str, Rounds]]:
    """A finished stage does nothing, so a resumed run starts here too."""
    if study.image and study.space:
        raise UsageError("A space of your own reads a table. Give images to it as a torch Dataset.")
    own = autoencoder_stages if study.unsupervised else image_stages if study.image else _for_table
    return own(state, federation, study, deadline)


def _for_table(
    state: RunState, federation: Federation, study: Study, deadline: Deadline
) -> Iterator[tuple[str, Rounds]]:
    profile, entrants = state.profile, state.fit.entrants
    if isinstance(federation, PrivateFederation):
        yield "profile", noisy.count_rows(profile, federation, study)
        yield "profile", noisy.profile_table(profile, federation, study)
        state.construction.built = noisy.nothing_built()
    else:
        yield "profile", count_rows(profile, federation, study)
        yield "profile", profile_table(profile, federation, study)
        known = federation, study, profile
        yield "features", learn_code(state.pretraining, *known, deadline.share(0.2))
        yield "features", construct(state.construction, *known, deadline.share(0.1))
    space = table_space(state, study)
    if not state.finish.outcome:  # `fednas compress` may ask for less than a search could give
        space.check_limits()
    plan = plan_for_table(study, profile.rows, profile.sites, profile.task().balance)
    if isinstance(federation, PrivateFederation):
        states = state.spending, state.fit, state.finish
        yield from private_stages(*states, federation, space, plan, profile.test_rows, deadline)
        return
    yield "search", search(state.search, federation, space, plan, deadline.share(0.2))
    compressor = Compressor(state.compression, federation, space, plan)
    fitting = compressor.sparing(deadline, 0.8).share(0.8)
    yield "fit", fit(state.fit, federation, space, plan, state.search.candidates, fitting)
    weighing = state.insight, federation, space, plan, entrants, profile.shares, deadline
    yield "columns", weigh_columns(*weighing)
    yield "compress", compressor.choose(entrants, deadline.share(0.45))
    refitting = compressor.sparing(deadline, 0.75)
    yield "refit", refit(state.finish, federation, space, plan, entrants, refitting)
    yield "recover", compressor.recover(state.finish, deadline)
    yield "test", test(state.finish, federation, profile.test_rows)


def table_space(state: RunState, study: Study) -> Space:
    profile, built = state.profile, state.construction.built
    assert profile.categories is not None and profile.numbers and profile.links and built
    names = [column.name for column in study.columns]
    found = profile.categories, profile.numbers, profile.links, built, state.pretraining.code
    summary = summarise(names, levels_of(study), *found)
    return (CustomSpace if study.space else TableSpace)(study, profile.task(), summary)
