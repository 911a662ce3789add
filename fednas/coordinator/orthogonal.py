"""Steps for convolutions after Muon (K. Jordan et al., 2024): momentum with even singular values.

Such steps learn far more than Adam's from one large batch, and a round gives just that.
"""

import torch
from torch import Tensor

from fednas.networks.convolution import Conv
from fednas.networks.network import Network, Weights

_PACE = 5.0  # the step's spectral norm, over the recipe's rate
_NARROWEST = 16  # inputs to a unit; with fewer, Adam's step stays
_QUINTIC = (3.4445, -4.7750, 2.0315)  # takes singular values near 1 in few iterations
_ITERATIONS = 5


def orthogonalise(
    direction: Weights, mean: Weights, pull: Weights, momentum: float, network: Network
) -> None:
    """Overwrite the kernels' part of `direction`. Each vector is [..., parameters]."""
    names = [
        f"{layer.name}.weight"
        for layer in network.leaves()
        if isinstance(layer, Conv) and not layer.depthwise and layer.fan_in >= _NARROWEST
    ]
    if not names:
        return
    directions, means, pulls = map(network.tensors, (direction, mean, pull))
    for name in names:
        ahead = torch.from_numpy(pulls[name]).lerp(torch.from_numpy(means[name]), momentum)
        matrices = ahead.reshape(-1, *ahead.shape[-4:]).flatten(2)
        directions[name][...] = evened(matrices).mul_(_PACE).view(ahead.shape).numpy()


def evened(matrices: Tensor) -> Tensor:
    """The same singular vectors with all values near 1, by Newton and Schulz's iteration.

    `matrices` are [replicas, rows, columns].
    """
    rows, columns = matrices.shape[-2:]
    if rows > columns:
        return evened(matrices.mT).mT.contiguous() * (rows / columns) ** 0.5
    first, third, fifth = _QUINTIC
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        higher = gram.baddbmm(gram, gram, beta=third, alpha=fifth)
        matrices = matrices.baddbmm(higher, matrices, beta=first)
    return matrices
