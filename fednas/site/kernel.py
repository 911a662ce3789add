"""The one training kernel. It takes a stack of sites; a real site is a stack of one.

Sites and replicas share a leading axis, so a step is a few batched matrix products however many
there are. The kernel knows nothing of columns or labels: a task gives it a loss for each row.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Generator, Tensor

from fednas.networks.layer import Pass, Tape, on_device
from fednas.requests.learning import Train
from fednas.site.room import Tiling
from fednas.site.sampling import Batches, Samples

_LONGEST_GRADIENT = 2.0  # in a local step, so that no site runs off to infinity

# A forward pass: the loss of each of these rows, for these members of the stack.
RowLosses = Callable[[Tensor, slice, Pass], Tensor]


@torch.backends.cudnn.flags(enabled=True, deterministic=True)  # or a seed would not fix the model
def train(part: Train, losses: RowLosses, batches: Batches, tiling: Tiling) -> Tensor:
    """[sites, replicas * (parameters + 1)]: each weighted mean gradient, then its weight.

    Nothing in here makes the host wait for the device.
    """
    local, device = part.local, batches.rows.device
    sites = len(batches.counts) // len(part.weights)
    start, generator = _stacked(part, sites, device), Generator(device)
    answer = torch.empty(len(start), start.shape[1] + 1, device=device)
    torch.div(batches.sizes, part.rows, out=answer[:, -1])
    for members, pieces in tiling.tiles(batches.counts):
        weights, total = start[members], None
        for step, rows in enumerate(batches.rows[:, members], start=1):
            leaf, gradient = weights.detach().requires_grad_(), None
            for piece in pieces:
                generator.manual_seed(batches.seed + step)  # so the tiling changes no draw
                named = part.network.tensors(leaf)
                run = Pass(named, generator, local.input_noise, local.dropout, local.batch, piece)
                loss = losses(rows[:, piece], members, run) * batches.weights[members, piece]
                (more,) = torch.autograd.grad(loss.sum(), leaf)
                gradient = more if gradient is None else gradient.add_(more)
            assert gradient is not None
            if step < local.steps:
                weights = _descend(weights, gradient, local.rate)
            total = gradient if total is None else total.add_(gradient)
        assert total is not None
        torch.mul(total, answer[members, -1:] / local.steps, out=answer[members, :-1])
    return answer.view(sites, -1)


@torch.backends.cudnn.flags(enabled=True, allow_tf32=False)  # clipping must be exact
def train_privately(
    part: Train, losses: RowLosses, samples: Samples, tiling: Tiling, seed: int
) -> Tensor:
    """[sites, replicas * parameters]: sums of rows' gradients, each clipped, before any noise."""
    device, sites = samples.rows.device, len(samples.counts) // len(part.weights)
    start = _stacked(part, sites, device)
    answer = torch.zeros(len(samples.counts), part.weights.shape[1], device=device)
    generator = Generator(device).manual_seed(seed)
    for members, pieces in tiling.tiles(samples.counts):
        named = part.network.tensors(start[members])
        leaves = {name: tensor.detach().requires_grad_() for name, tensor in named.items()}
        totals = part.network.tensors(answer[members])
        for piece in pieces:
            tape: Tape = []
            run = Pass(leaves, generator, part.local.input_noise, part.local.dropout, tape=tape)
            loss = losses(samples.rows[members, piece], members, run).sum()
            _add_clipped(totals, loss, tape, leaves, samples.real[members, piece], part.clip)
    return answer.view(sites, -1)


def _add_clipped(
    totals: Mapping[str, Tensor],
    loss: Tensor,
    tape: Tape,
    leaves: Mapping[str, Tensor],
    real: Tensor,
    clip: float,
) -> None:
    """One backward pass finds the gradient of each layer's outputs, and from those the length of
    each row's gradient follows. Scaled row by row, they then give the weights' own.
    """
    if sorted(name for layer, _, _ in tape for name in layer.shapes()) != sorted(leaves):
        raise ValueError("Request refused: in private training each weight is used once.")
    pulls = torch.autograd.grad(loss, [outputs for _, _, outputs in tape], retain_graph=True)
    squares = [
        layer.row_squares(values.detach(), pull)
        for (layer, values, _), pull in zip(tape, pulls, strict=True)
    ]
    lengths = torch.stack(squares).sum(0).sqrt()
    scales = (clip / lengths).clamp(max=1).where(real & lengths.isfinite(), 0)
    for (layer, _, outputs), pull in zip(tape, pulls, strict=True):
        scaled = (pull * scales.view(*real.shape, *[1] * (pull.dim() - 2))).nan_to_num_()
        own = torch.autograd.grad(outputs, [leaves[name] for name in layer.shapes()], scaled)
        torch._foreach_add_([totals[name] for name in layer.shapes()], own)


def _stacked(part: Train, sites: int, device: torch.device) -> Tensor:
    return on_device(part.weights, device).expand(sites, -1, -1).flatten(0, 1)


def _descend(weights: Tensor, gradient: Tensor, rate: float) -> Tensor:
    shortening = (_LONGEST_GRADIENT / gradient.norm(dim=1, keepdim=True)).clamp_(max=1)
    return weights.addcmul(gradient, shortening, value=-rate)
