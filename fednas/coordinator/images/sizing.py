"""How large the networks are and how long they train: from the images, and the time allowed."""

import math
import time

import numpy as np
from pydantic import Field

from fednas.coordinator.describe import locate
from fednas.coordinator.entrant import Entrant, train_round
from fednas.coordinator.federation import Federation
from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.plan import Plan
from fednas.coordinator.profile import Profile, undescribed
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.features.table import Scaled, Terms
from fednas.networks.pixels import Augment, Pixels
from fednas.records import Record
from fednas.requests.part import Split
from fednas.requests.statistics import Moments
from fednas.spaces.image import Frame, ImageSpace
from fednas.study import Study

_RATE, _RATE_ROUNDS = 0.008, 400  # a longer run than this takes shorter steps
_MIDDLE = 127.5
_PIXELS_SAMPLED = 256
_WIDTHS = (8, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96)
_USUAL_WIDTH = 16
_ROWS_A_CHANNEL = 24  # a round reads this many rows for each channel of the stem
_FEWEST_ROUNDS, _USUAL_ROUNDS, _WANTED_ROUNDS = 300, 900, 1600
_USUAL_PASSES, _MOST_PASSES = 100, 200
_ALMOST_FREE = 1.3  # a round that takes at most this much longer is worth any gain
_TIMINGS = 2  # of each size; the first may include a device's warming up


class Size(Record):
    width: int
    batch: int  # rows in a round, over all sites
    seconds: list[float] = Field(default_factory=list)  # that a round was seen to take

    @property
    def pace(self) -> float:
        return min(self.seconds, default=0.0)


class Sizing(Record):
    pixels: Pixels = Field(default_factory=lambda: Pixels(centre=_MIDDLE, scale=_MIDDLE / 2))
    measured: bool = False
    size: Size | None = None
    trial: Size | None = None
    quickest: float = 0.0  # the seconds of the smallest size's round
    rounds: int = 0  # expected of the whole run, counted in the favourite's; 0 until it is sized
    most_rounds: int = 0

    def space(self, study: Study, profile: Profile, size: Size | None = None) -> ImageSpace:
        """The more often an image will be seen, the more it is varied."""
        size = size or self.size
        assert size and study.image
        passes = self.rounds * size.batch / profile.rows
        side = min(study.image.height, study.image.width)
        shift = round(side * min(max(passes / 400, 1 / 32), 1 / 8))
        blank = int(side * min(max(passes / 400, 1 / 4), 3 / 8)) if passes > 50 else 0
        augment = Augment(shift=shift, blank=blank)
        return ImageSpace(study, profile.task(), Frame(self.pixels, size.width, augment))

    def plan(self, study: Study, profile: Profile, size: Size | None = None) -> Plan:
        size = size or self.size
        assert size
        read = self.rounds * size.batch  # scoring takes a small, fixed share of that
        slower = (_RATE_ROUNDS / max(self.rounds, _RATE_ROUNDS)) ** 0.25
        decay = round(min(max(read / profile.rows / 50, 0.5), 1.5), 2)  # more for more passes
        return Plan(
            sites=profile.sites,
            rows=profile.rows,
            batch=math.ceil(size.batch / profile.sites),
            recipe=Recipe(rate=round(_RATE * slower, 4), decay=decay),
            training_choices={},
            generations=study.generations or min(max(self.rounds // 100, 2), 10),
            population=study.population or 6,
            subnets=1,
            search_rows=min(max(read // 800, 100), 2000),
            folds=1,
            final_rows=min(max(read // 100, 200), 5000),
            heats=1,
            heat_work=0,
            entrants=0,
            longest=self.most_rounds,
            check_every=0,
            patience=0,
        )


def profile_images(state: Sizing, profile: Profile, federation: Federation, study: Study) -> Rounds:
    """The mean and spread of some pixels; and, to regress, where the targets lie."""
    assert study.image
    if study.task == "regress":
        profile.numbers = profile.numbers or undescribed(study)
        yield from locate(profile.numbers, federation, profile.split(math.prod(study.image.shape)))
    if state.measured:
        return
    count = math.prod(study.image.shape)
    places = np.unique(np.random.default_rng(0).integers(count, size=_PIXELS_SAMPLED))
    middle = np.full(len(places), _MIDDLE)
    scaled = Scaled(terms=Terms(columns=places), centre=middle, scale=middle)
    (sums,) = federation.sum([Moments(split=profile.split(count), scaled=scaled)])
    present, _, total, squares = sums.sum(axis=1)
    mean = total / present
    spread = _MIDDLE * math.sqrt(max(squares / present - mean**2, 0))
    state.pixels = Pixels(centre=_MIDDLE * (1 + mean), scale=max(spread, 0.25))
    state.measured = True
    yield Note()


def size_by_rule(state: Sizing, profile: Profile, study: Study) -> None:
    """From public sizes alone, so that a seed fixes the result. Noise calls for the smallest."""
    wish = 0 if study.epsilon else _USUAL_WIDTH * study.effort ** (1 / 6)  # cost goes as its cube
    widths = _widths(state, profile, study)
    size = _size(min(widths, key=lambda width: abs(width - wish)), profile)
    rounds = min(max(_USUAL_PASSES * profile.rows / size.batch, _FEWEST_ROUNDS), _USUAL_ROUNDS)
    state.size = size
    state.rounds = state.most_rounds = math.ceil(rounds * math.sqrt(study.effort))


def size_by_trial(
    state: Sizing, profile: Profile, federation: Federation, study: Study, deadline: Deadline
) -> Rounds:
    """Time rounds of ever wider networks, then of larger batches, while they leave enough rounds.

    Only a trial shows what the sites' devices, the links and the secure sum take together.
    """
    widths = _widths(state, profile, study)
    while not state.rounds:
        trial = state.trial = state.trial or _size(widths[0], profile)
        space, plan = state.space(study, profile, trial), state.plan(study, profile, trial)
        entrant = Entrant(genome=space.favourites()[0], recipe=plan.recipe)
        entrant.start(space, 1)
        started = time.monotonic()
        train_round([entrant], (Split(),), federation, space, plan)
        trial.seconds.append(time.monotonic() - started)
        if len(trial.seconds) == _TIMINGS:
            state.trial = _next_trial(state, trial, widths, profile, deadline)
        if state.size and not state.trial:
            most = _most_rounds(state.size, profile) * study.effort
            state.most_rounds = math.ceil(most)
            state.rounds = max(1, int(min(most, deadline.left() / state.size.pace)))
        yield Note()


def _next_trial(
    state: Sizing, tried: Size, widths: list[int], profile: Profile, deadline: Deadline
) -> Size | None:
    best, state.quickest = state.size, state.quickest or tried.pace
    wanted = min(_WANTED_ROUNDS, _most_rounds(tried, profile))
    affordable = max(deadline.left() / wanted, _ALMOST_FREE * state.quickest)
    is_wider = best is None or tried.width > best.width
    if best is None or tried.pace <= (affordable if is_wider else _ALMOST_FREE * best.pace):
        state.size = best = tried
        if is_wider and tried.width < widths[-1]:
            return _size(widths[widths.index(tried.width) + 1], profile)
    elif not is_wider:
        return None
    doubled = 2 * best.batch
    is_useful = doubled <= min(profile.rows / 8, 4 * _ROWS_A_CHANNEL * best.width)
    return Size(width=best.width, batch=doubled) if is_useful else None


def _widths(state: Sizing, profile: Profile, study: Study) -> list[int]:
    """Those that the rows can fill, and whose plain network is within --max-macs."""
    widths = [_WIDTHS[0]]
    for width in _WIDTHS[1:]:
        space = state.space(study, profile, _size(width, profile))
        if width > _USUAL_WIDTH * (profile.rows / 500) ** 0.4:
            break
        if space.within_limits(space.baselines()["fixed"]):
            widths.append(width)
    return widths


def _size(width: int, profile: Profile) -> Size:
    return Size(width=width, batch=min(_ROWS_A_CHANNEL * width, max(profile.rows // 4, 32)))


def _most_rounds(size: Size, profile: Profile) -> float:
    return max(_MOST_PASSES * profile.rows / size.batch, _FEWEST_ROUNDS)
