"""Each kind of autoencoder has the property that defines it."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from fednas.networks.dense import Activation, Dense
from fednas.networks.kinds import Mask, Noise, SparseCode, VariationalCode
from fednas.networks.layer import Pass
from fednas.networks.network import Contractive, Network
from tests.autoencoding.samples import curve, space_for

ROWS = 4000


def training(weights=None):
    return Pass(weights or {}, torch.Generator().manual_seed(0), batch=ROWS)


def test_denoising_adds_noise_of_its_spread_in_training_only():
    values = torch.ones(1, ROWS, 3)
    noise = Noise(spread=0.5).forward(values, training()) - values
    assert noise.std() == pytest.approx(0.5, rel=0.05) and abs(noise.mean()) < 0.02
    assert torch.equal(Noise(spread=0.5).forward(values, Pass({})), torch.ones(1, ROWS, 3))


def test_a_mask_hides_a_category_s_indicators_together():
    mask = Mask(share=0.3, units=2, unit_of_value=np.array([0, 1, 1]))
    (shown,) = mask.forward(torch.ones(1, ROWS, 3), training())
    assert (shown == 0).float().mean() == pytest.approx(0.3, abs=0.02)
    assert torch.equal(shown[:, 1], shown[:, 2]) and not torch.equal(shown[:, 0], shown[:, 1])
    assert shown.mean() == pytest.approx(1, abs=0.03)


def test_a_sparse_code_has_exact_zeros_and_pays_for_the_rest():
    run = training()
    code = SparseCode(width=4, threshold=0.5, weight=2).forward(
        torch.tensor([[[0.4, -0.2, 1.5, -1.0]]]), run
    )
    assert code.tolist() == [[[0, 0, 1, -0.5]]] and run.penalty.tolist() == [[0.75]]


def test_a_variational_code_is_drawn_and_pays_its_divergence():
    layer, run = VariationalCode(width=2, weight=1), training()
    moments = torch.tensor([1.0, 3.0, -2.0, 1.0]).expand(1, ROWS, 4)
    (drawn,) = layer.forward(moments, run)
    posterior = Normal(torch.tensor([1.0, -2.0]), torch.tensor([1.0, np.exp(-1)]).float())
    torch.testing.assert_close(drawn.mean(0), posterior.mean, atol=0.05, rtol=0)
    torch.testing.assert_close(drawn.std(0), posterior.stddev, atol=0.05, rtol=0)
    assert run.penalty[0, 0] == pytest.approx(kl_divergence(posterior, Normal(0, 1)).sum())
    assert layer.forward(moments, Pass({}))[0, 0].tolist() == [1, -2]


def test_a_contractive_encoder_pays_the_square_of_its_jacobian():
    layers = Dense(name="a", inputs=3, outputs=5), Activation(function="tanh")
    encoder, row = Contractive(layers=layers, weight=1), torch.tensor([0.3, -0.5, 0.8])
    weights = encoder.tensors(torch.tensor(encoder.start(np.random.default_rng(0)))[None])
    run = training(weights)
    encoder.forward(row.expand(1, ROWS, 3), run)
    jacobian = torch.autograd.functional.jacobian(
        lambda one: encoder.forward(one[None, None], Pass(weights)), row
    )
    assert float(run.penalty.mean()) == pytest.approx(float(jacobian.square().sum()) / 5, rel=0.06)


@pytest.mark.parametrize(
    ("kind", "layer"),
    [
        ("plain", None),
        ("sparse", "sparse"),
        ("denoising", "noise"),
        ("contractive", "contractive"),
        ("variational", "variational"),
        ("masked", "mask"),
    ],
)
def test_a_fixed_kind_is_in_every_genome_and_no_other_is(kind, layer):
    def kinds(one):
        inner = one.layers if isinstance(one, Network) else ()
        return {one.kind}.union(*map(kinds, inner))

    space, _ = space_for(curve(60), kind=kind)
    rng = np.random.default_rng(0)
    for genome in [*space.favourites(), *(space.pool.draw(rng) for _ in range(5))]:
        own = kinds(space.network(genome)) & {
            "sparse",
            "noise",
            "contractive",
            "variational",
            "mask",
        }
        assert own == {layer} - {None}
    assert space.within_limits(space.pca(1)) == (kind == "plain")
