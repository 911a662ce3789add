import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fednas.networks.convolution import Conv, Flatten
from fednas.networks.layer import Pass
from fednas.networks.network import Network, Sum
from fednas.requests.learning import Score
from fednas.requests.part import Split
from fednas.site.learning import Learning
from fednas.site.room import Room, Tiling
from fednas.site.store import RowStore
from tests.pictures import every_block, site_of, space_of, training, without_augmentation

CPU = torch.device("cpu")
SPACE = space_of()
NETWORK = SPACE.network(every_block(SPACE))
SITES = [site_of(SPACE, 30, seed=1), site_of(SPACE, 7, seed=2)]


def learning(sites=SITES, megabytes=None):
    return Learning(RowStore(sites, CPU, 0, megabytes), None, [0])


def row_gradients(part, site):
    weights = torch.tensor(part.weights, requires_grad=True)
    for image, target in zip(torch.from_numpy(site.inputs), site.targets, strict=True):
        logits = part.network.forward(image[None, None], Pass(part.network.tensors(weights)))
        loss = torch.nn.functional.cross_entropy(logits[0, 0], torch.tensor(target))
        yield torch.autograd.grad(loss, weights)[0][0]


def test_one_step_at_skewed_sites_sums_to_the_pooled_gradient():
    part = training(without_augmentation(NETWORK), batch=30)
    found = part.read(learning().train(part).sum(0).numpy())[0]
    rows = [gradient for site in SITES for gradient in row_gradients(part, site)]
    np.testing.assert_allclose(found, torch.stack(rows).mean(0), atol=1e-5)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("tiling", [Tiling(5, stacked=False), Tiling(100, stacked=True)])
def test_micro_batches_and_company_do_not_change_an_answer(monkeypatch, steps, tiling):
    part = training(NETWORK, steps)
    alone = torch.cat([learning([site]).train(part) for site in SITES])
    monkeypatch.setattr(Room, "tiling", lambda *_, **__: tiling)
    torch.testing.assert_close(learning().train(part), alone)


def test_stacked_sites_take_a_fraction_of_the_operations(monkeypatch):
    """On a GPU each operation is a launch, and those bound a round."""

    class Counter(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            self.count += not operation.is_view
            return operation(*arguments, **options or {})

    sites, counts = [site_of(SPACE, 4, seed) for seed in range(10)], []
    for stacked in False, True:
        monkeypatch.setattr(Room, "tiling", lambda *_, stacked=stacked, **__: Tiling(100, stacked))
        with Counter() as counter:
            learning(sites).train(training(NETWORK, batch=4))
        counts.append(counter.count)
    assert counts[0] > 4 * counts[1]


@pytest.mark.parametrize(
    ("clip", "side", "stacked"),
    [(0.01, 9, False), (1.0, 45, False), (100, 9, False), (1, 45, True)],
)
def test_private_sums_equal_each_row_clipped_on_its_own(monkeypatch, clip, side, stacked):
    monkeypatch.setattr(Room, "tiling", lambda *_, **__: Tiling(100, stacked))
    space = space_of(height=side)
    sites = [site_of(space, 9, seed=1), site_of(space, 4, seed=2)]
    part = training(without_augmentation(space.network(every_block(space))), noise=1, clip=clip)
    expected = [
        sum(one * min(1, clip / one.norm()) for one in row_gradients(part, site)) for site in sites
    ]
    found = learning(sites).train(part)
    torch.testing.assert_close(found, torch.stack(expected), rtol=1e-3, atol=1e-4 * min(clip, 1))


def watch_batches(monkeypatch, most=np.inf):
    sizes, apply = [], Conv.apply

    def limited(self, values, *weights):
        sizes.append(values.shape[1])
        if values.shape[1] > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return apply(self, values, *weights)

    monkeypatch.setattr(Conv, "apply", limited)
    return sizes


def test_a_cap_on_memory_bounds_the_micro_batches(monkeypatch):
    sizes = watch_batches(monkeypatch)
    learning(megabytes=1).train(training(NETWORK, batch=30))
    assert max(sizes) * NETWORK.cells() * 12 <= 1 << 20 < 30 * NETWORK.cells() * 12


def test_running_out_of_memory_only_shrinks_the_micro_batches(monkeypatch):
    part = training(NETWORK)
    score = Score(network=NETWORK, weights=part.weights, splits=(Split(),), task=part.task)
    expected = learning().train(part), learning().score(score)
    watch_batches(monkeypatch, most=3)
    found = learning().train(part), learning().score(score)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_no_memory_even_for_one_row_is_an_error(monkeypatch):
    watch_batches(monkeypatch, most=0)
    with pytest.raises(torch.OutOfMemoryError):
        learning().train(training(NETWORK))


def test_a_network_that_understates_its_maps_is_refused():
    small = space_of(height=4, width=4)
    with pytest.raises(ValueError, match="another size"):
        learning().train(training(small.network(small.pool.smallest())))


def test_branches_that_would_broadcast_rows_into_each_other_are_refused():
    with pytest.raises(ValueError, match="different shapes"):
        Sum(layers=(Flatten(), Network(layers=()))).forward(torch.ones(1, 4, 1, 1, 1), Pass({}))
