"""Federated PCA, from nothing but requests to train.

Take a linear autoencoder whose decoder is zero. The decoder's gradient is the covariance times the
encoder, which is one step of subspace iteration. So PCA needs no request of its own, and under
privacy it is clipped, noised and charged as any training is.
"""

import math
from collections.abc import Sequence

import numpy as np

from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.features.pca import Components
from fednas.networks.autoencoding import Columns
from fednas.networks.convolution import Flatten
from fednas.networks.dense import Dense
from fednas.networks.network import Network, Refill
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from fednas.spaces.autoencoder import Subject
from fednas.tasks import Reconstruct

PASSES, PRIVATE_PASSES = 8, 3  # a narrow table needs only one
PRICE = 0.25  # of a privacy budget

_ROWS = 20_000  # read in a pass, at most
_LEAST_ROOT, _LEAST_NOISY_ROOT = 1e-6, 0.1  # or a value that hardly counts would be rebuilt wildly
_CLIP = 3.0  # a usual row's gradient is about 2 long


def no_components(subject: Subject, wanted: int, fits: int, *, noisy: bool) -> Components:
    weights = np.broadcast_to(subject.task.emphasis.astype(float), subject.task.outputs)
    least = _LEAST_NOISY_ROOT if noisy else _LEAST_ROOT
    roots = np.sqrt(weights * subject.columns).clip(min=least)
    return Components.start(roots, wanted, fits, np.random.default_rng(0))


def find_components(
    state: Components,
    federation: Federation,
    subject: Subject,
    splits: Sequence[Split],
    rows: int,
    deadline: Deadline,
) -> Rounds:
    """There is a split for each of the fits."""
    passes = PRIVATE_PASSES if isinstance(federation, PrivateFederation) else PASSES
    passes = 1 if state.basis.shape[1] == state.basis.shape[2] else passes
    share = min(1.0, _ROWS / rows)
    sampled = tuple(Split(folds=split.folds, share=share) for split in splits)
    while state.passes < passes and state.basis.size and not (state.passes and deadline.passed()):
        if isinstance(federation, PrivateFederation):
            federation.price = PRICE / passes
        _iterate(state, federation, subject, sampled, rows)
        yield Note(state.passes / passes)
    state.basis = state.basis[..., :0]


def _iterate(
    state: Components,
    federation: Federation,
    subject: Subject,
    splits: tuple[Split, ...],
    rows: int,
) -> None:
    reader, (_, values, tried) = subject.task.reader, state.basis.shape
    linear = (
        Flatten(),
        Dense(name="encoder", inputs=values, outputs=tried),
        Dense(name="decoder", inputs=tried, outputs=values),
    )
    body = Refill(layers=linear) if isinstance(reader, Columns) else Network(layers=linear)
    network = Network(layers=(reader, body))
    weights = np.zeros((len(splits), network.parameters()), np.float32)
    network.tensors(weights)["encoder.weight"][...] = state.probes()
    alike = np.array([1 / subject.columns], np.float32)
    part = Train(
        network=network,
        weights=weights,
        splits=splits,
        task=Reconstruct(reader=reader, outputs=values, emphasis=alike),
        local=LocalTraining(batch=math.ceil(splits[0].share * rows)),  # more than any site has
        rows=rows,
        clip=_CLIP,
    )
    (gradient,) = federation.sum([part], subject.features)
    moments = network.tensors(gradient.astype(float) * subject.columns / -2)
    # The profile has centred the values, and under privacy this sum would be mostly noise.
    means = moments["decoder.bias"] * (not isinstance(federation, PrivateFederation))
    state.absorb(means, moments["decoder.weight"].mT)
