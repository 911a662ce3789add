"""Federated PCA, from nothing but requests to train.

Take a linear autoencoder whose decoder is zero. The decoder's gradient is the covariance times the
encoder, which is one step of subspace iteration. So PCA needs no request of its own, and under
privacy it is clipped, noised and charged as any training is.
"""

from collections.abc import Sequence

import numpy as np

from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.features.cells import Floats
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
    while state.passes < passes and state.basis.size and not (state.passes and deadline.passed()):
        if isinstance(federation, PrivateFederation):
            federation.price = PRICE / passes
        means, products = moments(federation, subject, state.probes(), splits, rows)
        # The profile has centred the values, and under privacy their mean would be mostly noise.
        state.absorb(means * (not isinstance(federation, PrivateFederation)), products)
        yield Note(state.passes / passes)
    state.basis = state.basis[..., :0]


def linear_network(subject: Subject, width: int) -> Network:
    reader, values = subject.task.reader, subject.task.outputs
    linear = (
        Flatten(),
        Dense(name="encoder", inputs=values, outputs=width),
        Dense(name="decoder", inputs=width, outputs=values),
    )
    body = Refill(layers=linear) if isinstance(reader, Columns) else Network(layers=linear)
    return Network(layers=(reader, body))


def sampled(split: Split, rows: int) -> Split:
    return Split(folds=split.folds, share=min(1.0, _ROWS / rows))


def moments(
    federation: Federation, subject: Subject, probes: Floats, splits: Sequence[Split], rows: int
) -> tuple[Floats, Floats]:
    """One round. For each split: the values' means, and those times each projection on `probes`."""
    network = linear_network(subject, probes.shape[2])
    weights = np.zeros((len(splits), network.parameters()), np.float32)
    network.tensors(weights)["encoder.weight"][...] = probes
    task = subject.task
    emphasis = task.emphasis if task.radius else np.array([1 / subject.columns], np.float32)
    part = Train(
        network=network,
        weights=weights,
        splits=tuple(sampled(split, rows) for split in splits),
        task=Reconstruct(
            reader=task.reader, outputs=task.outputs, emphasis=emphasis, radius=task.radius
        ),
        local=LocalTraining(batch=min(rows, _ROWS)),  # more than any site has
        rows=rows,
        clip=_CLIP,
    )
    (gradient,) = federation.sum([part], subject.features)
    means = network.tensors(gradient.astype(float) / (-2 * subject.share))
    return means["decoder.bias"] / emphasis, (means["decoder.weight"] / emphasis).mT
