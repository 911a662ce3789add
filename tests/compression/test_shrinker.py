"""Cuts make networks that are smaller, that run, and that the exported file reproduces."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch

from fednas.compression import inputs
from fednas.compression.cuts import Cuts
from fednas.compression.grid import Grid
from fednas.compression.linear import Linear, ranked
from fednas.compression.proposals import Proposals, probes
from fednas.compression.shrinker import Shrinker, rounded
from fednas.compression.size import assured_bytes, file_bytes, only_rounded
from fednas.coordinator.compression.teaching import Teaching
from fednas.coordinator.federation import Federation
from fednas.coordinator.plan import plan_for_table
from fednas.evolution.genome import GenePool, Genome
from fednas.export.graph import to_onnx
from fednas.export.model import Model
from fednas.export.module import Module
from fednas.requests.compression import Activity
from tests.pictures import every_block, random_weights, site_of, space_of
from tests.support import Clear, mixed_table, profiled


class Subject:
    """A network with every kind of layer, its surveyed shrinker, and rows to run it on."""

    def __init__(self, space, genome, sites):
        self.study, self.rows = space.study, np.concatenate([site.inputs for site in sites])
        self.model = space.model(genome, random_weights(space.network(genome)))
        plan = plan_for_table(self.study, len(self.rows), len(sites))
        teaching = Teaching(Federation(Clear(self.study, sites)), plan)
        self.model = inputs.with_rounded_preparation(self.model)
        self.shrinker = Shrinker(self.model, teaching.survey(self.model, None))
        self.cuts = Cuts.of(self.model.network)

    def logits(self, model):
        rows = self.rows[:, model.columns] if model.features else self.rows
        return Module(model)(torch.from_numpy(rows)).detach().numpy()

    def exported(self, model):
        file = to_onnx(model, self.study)
        onnx.checker.check_model(file)
        if model.features is None:
            return onnxruntime.InferenceSession(file).run(None, {"image": self.rows})[1]
        cells = {}
        for at in model.columns:
            column, values = self.study.columns[at], self.rows[:, at]
            if column.kind == "category":
                values = [None if np.isnan(v) else column.categories[int(v)] for v in values]
            cells[column.name] = values
        return Model(file).predict(pd.DataFrame(cells)).iloc[:, 1:].to_numpy()


def table_subject():
    frame = mixed_table(300)
    shared = np.random.default_rng(1).normal(size=(300, 3))
    for at in range(20):  # alike enough for principal components
        frame[f"x{at}"] = shared[:, at % 3] + 0.1 * np.random.default_rng(at).normal(size=300)
    space, _, sites = profiled(frame)
    genes = {name: values[-1] for name, values in space.pool.choices.items()}
    genes |= {f"width{layer}": 32 for layer in range(3)} | {"activation": "relu"}
    return Subject(space, Genome(genes, tuple(range(space.pool.features))), sites)


def image_subject():
    space = space_of(device="cpu")
    return Subject(space, every_block(space).changed(head="flat"), [site_of(space, 40, 0)])


@pytest.fixture(scope="module", params=[table_subject, image_subject])
def subject(request):
    return request.param()


def test_no_cut_changes_nothing(subject):
    whole = subject.shrinker.cut(subject.cuts.uniform())
    np.testing.assert_array_equal(whole.weights, subject.model.weights)
    assert to_onnx(whole, subject.study) == to_onnx(subject.model, subject.study)


@pytest.mark.parametrize("seed", range(6))
def test_any_genome_gives_a_smaller_file_that_computes_what_sites_do(subject, seed):
    rng = np.random.default_rng(seed)
    harms = dict.fromkeys(probes(subject.cuts), 1.0)
    proposals = Proposals(subject.cuts.choices, shrinker=subject.shrinker, harms=harms)
    genome = GenePool(subject.cuts.choices).draw(rng) if seed % 2 else proposals.draw(rng)
    model = rounded(subject.shrinker.cut(genome))
    expected = torch.tensor(subject.logits(model)).softmax(1)
    np.testing.assert_allclose(subject.exported(model), expected, atol=2e-5)
    assert file_bytes(model, subject.study) < file_bytes(subject.model, subject.study)


def test_the_deepest_cut_keeps_a_unit_and_drops_the_columns_it_does_not_read(subject):
    model = rounded(subject.shrinker.cut(subject.cuts.smallest()))
    assert np.isfinite(subject.exported(model)).all()
    assert model.weights.size < subject.model.weights.size / 3
    if model.features:
        assert inputs.encoder(model.network).width == 1
        assert len(model.columns) < len(subject.model.columns)


@pytest.mark.parametrize("gene", ["keep", "rank"])
def test_a_survey_cuts_with_less_harm_than_weights_alone(subject, gene):
    genome = subject.cuts.uniform(0.5 if gene == "keep" else 1)
    if gene == "rank":
        genome = genome.changed(**{name: 0.5 for name in genome.genes if name.startswith("rank")})
    was = subject.logits(subject.model)
    surveyed, blind = (
        np.square(subject.logits(shrinker.cut(genome)) - was).mean()
        for shrinker in (subject.shrinker, Shrinker(subject.model, {}))
    )
    assert 0 < surveyed < 0.8 * blind


@pytest.mark.parametrize("bits", [4, 8])
def test_a_weight_takes_its_bits_in_the_file(subject, bits):
    model = only_rounded(subject.model, bits)
    stored = onnx.load_from_string(to_onnx(model, subject.study)).graph.initializer
    kind = {4: onnx.TensorProto.INT4, 8: onnx.TensorProto.INT8}[bits]
    matrices = [one for one in model.network.tensors(model.weights).values() if one.ndim > 1]
    assert sum(len(one.raw_data) for one in stored if one.data_type == kind) >= sum(
        one.size * bits // 8 for one in matrices
    )
    saved = file_bytes(subject.model, subject.study) - file_bytes(model, subject.study)
    assert saved > 0.75 * sum(one.size for one in matrices) * (32 - bits) / 8
    assert assured_bytes(subject.model, subject.study) >= file_bytes(
        only_rounded(subject.model, 4), subject.study
    )


def test_of_two_inputs_that_say_the_same_one_stands_in_for_the_other():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 5000))
    values = np.stack([a + 3, 2 * a - 1, b], axis=1).astype(np.float32)
    activity = Activity(means=values.mean(0), products=values.T @ values / len(values))
    weight, bias = np.float32([[1], [1], [0.5]]), np.float32([7])
    linear = Linear.of(weight, bias, activity)
    assert ranked([linear], 3).order.tolist() == [1, 2, 0]  # by weights alone, b would go first
    fewer = linear.reading(np.array([1, 2]))
    np.testing.assert_allclose(fewer.weight.ravel(), [1.5, 0.5], atol=0.02)
    np.testing.assert_allclose(fewer.bias, [10.5], atol=0.02)


def test_each_channel_has_its_own_step_and_an_empty_one_stays_finite():
    tensor = np.float32([[127, 0.127, 0], [-50.4, 0.0504, 0]])
    grid = Grid.fitted(tensor, 8)
    assert grid.levels(tensor).tolist() == [[127, 127, 0], [-50, 50, 0]]
    np.testing.assert_allclose(grid.nearest(tensor), [[127, 0.127, 0], [-50, 0.05, 0]], rtol=1e-6)


def test_rounding_the_preparation_leaves_each_bin_where_it_was():
    frame = mixed_table(300).drop(columns=["a", "b"])
    for at in range(20):
        frame[f"x{at}"] = np.random.default_rng(at).normal(3, 1, size=300)
    space, _, sites = profiled(frame)
    genes = {name: values[-1] for name, values in space.pool.choices.items()}
    genome = Genome(genes, tuple(range(space.pool.features)))
    model = space.model(genome, random_weights(space.network(genome)))
    small, rows = inputs.with_rounded_preparation(model), torch.from_numpy(sites[0].inputs)
    was, now = (
        inputs.encoder(one.network).fixed(one.features.prepare(rows)[None])[0]
        for one in (model, small)
    )
    encode = inputs.encoder(model.network)
    bins = np.flatnonzero((encode.ramps[2] > -1) & (encode.ramp_sources < 25))
    assert len(bins) and 1e-3 < (was - now).abs().max() < 0.1
    np.testing.assert_allclose(now[:, bins], was[:, bins], atol=1e-3)
    assert file_bytes(small, space.study) < file_bytes(model, space.study)
