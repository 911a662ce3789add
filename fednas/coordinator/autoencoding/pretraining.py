"""A code of a table's numbers, learnt from all rows but the test's, for a supervised search."""

import numpy as np

from fednas.coordinator.autoencoding.components import find_components, no_components
from fednas.coordinator.autoencoding.plan import plan_for_autoencoder
from fednas.coordinator.autoencoding.subjects import check_width, of_numbers
from fednas.coordinator.entrant import Entrant, train_round
from fednas.coordinator.federation import Federation
from fednas.coordinator.profile import Profile
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.features.pca import Components
from fednas.features.table import Hidden, LearntCode
from fednas.networks.network import Network, Weights
from fednas.records import Record
from fednas.requests.part import LEARNING_FOLDS, Split
from fednas.requests.statistics import Moments
from fednas.rows import UNLABELLED
from fednas.spaces.autoencoder import AutoencoderSpace, code_widths
from fednas.study import Study

_EVERY_ROW = (Split(folds=(*LEARNING_FOLDS, UNLABELLED)),)


class Pretraining(Record):
    rows: int = 0  # with a label or without
    components: Components | None = None
    entrant: Entrant | None = None
    code: LearntCode | None = None


def learn_code(
    state: Pretraining, federation: Federation, study: Study, profile: Profile, deadline: Deadline
) -> Rounds:
    if state.code or not study.learns_code:
        return
    check_width(study)
    subject = of_numbers(study, profile)
    (width,) = code_widths(study, subject, profile.rows)
    assert subject.features is not None
    if not state.rows:
        one_column = subject.features.scaled.only(np.arange(1))
        (sums,) = federation.sum([Moments(split=_EVERY_ROW[0], scaled=one_column)])
        state.rows = round(sums[:2].sum())
        state.components = no_components(subject, width, 1, noisy=False)
        yield Note()
    assert state.components is not None
    for _ in find_components(
        state.components, federation, subject, _EVERY_ROW, state.rows, deadline
    ):
        yield Note()

    unlimited = dict.fromkeys(("max_macs", "max_features", "max_bytes"))
    own = study.model_copy(update={"task": "reconstruct", **unlimited})
    space = AutoencoderSpace(own, subject, state.components, state.rows)
    plan = plan_for_autoencoder(own, Profile(rows=state.rows, sites=profile.sites))
    if state.entrant is None:
        state.entrant = Entrant(genome=space.extractor(), recipe=plan.recipe)
        state.entrant.start(space, 1, refit=True)
    while state.entrant.age < plan.longest and not deadline.passed():
        train_round([state.entrant], _EVERY_ROW, federation, space, plan)
        yield Note(state.entrant.age / plan.longest)
    assert state.entrant.optimiser is not None
    state.code = _encoder(space.network(state.entrant.genome), state.entrant.optimiser.average[0])
    state.components = state.entrant = None


def _encoder(network: Network, weights: Weights) -> LearntCode:
    """The code's biases go with one more hidden unit, which is always 1."""
    hidden, hidden_bias, deep, deep_bias, linear, linear_bias, *_ = network.tensors(
        weights
    ).values()
    return LearntCode(
        hidden=Hidden(
            weight=np.pad(hidden, [(0, 0), (0, 1)]), bias=np.append(hidden_bias, np.float32(1))
        ),
        components=np.vstack([linear, deep, linear_bias + deep_bias]),
    )
