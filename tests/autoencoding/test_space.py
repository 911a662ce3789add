import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from sklearn.decomposition import PCA

from fednas.data import load_simulation
from fednas.export.graph import to_onnx
from fednas.export.model import Model
from fednas.networks.layer import Pass
from fednas.requests.learning import LocalTraining, Train
from fednas.requests.part import Split
from fednas.rows import SiteRows
from fednas.site.learning import Learning
from fednas.site.store import RowStore
from fednas.study import Study
from tests.autoencoding.samples import curve, factors, space_for
from tests.pictures import strokes


def errors(space, genome, weights, rows):
    network = space.network(genome)
    run = Pass(network.tensors(torch.tensor(weights)[None]))
    return space.task.errors(lambda given: network.forward(given, run), rows[None])[0]


def drawn(space, count):
    """Genomes, each with weights that are far from its start."""
    rng = np.random.default_rng(0)
    for kind in space.pool.choices["kind"] * count:
        genome = space.pool.tidy(space.pool.draw(rng).changed(kind=kind))
        start = space.start(space.network(genome), None)
        yield genome, start + rng.normal(0, 0.03, start.shape).astype(np.float32)


@pytest.mark.parametrize("scale", ["standard", "raw"])
@pytest.mark.parametrize("columns", [12, 150])
def test_federated_pca_has_the_error_of_pooled_pca(columns, scale):
    table = factors(200, columns, causes=6) * np.geomspace(1e-2, 1e3, columns) + 1e6
    table.iloc[0, 0] += 5  # a wild value, which a column's usual scale would leave out
    space, rows = space_for(table, code_width=4, error_scale=scale)
    genome = space.pca(4)
    loss = errors(space, genome, space.start(space.network(genome), None), rows).sum(1).mean()
    values = table.to_numpy() - table.to_numpy().mean(0)
    values = values / values.std(0) if scale == "standard" else values
    pooled = PCA(4, svd_solver="full").fit(values)
    expected = np.square(pooled.inverse_transform(pooled.transform(values)) - values).mean()
    assert loss * space.task.unit == pytest.approx(expected, rel=2e-3)


def test_each_fold_starts_from_components_that_never_saw_it():
    space, rows = space_for(factors(20, 30, causes=30), code_width=19)
    genome, network = space.pca(19), space.network(space.pca(19))
    whole, without = (errors(space, genome, space.start(network, at), rows) for at in (None, 0))
    assert whole.sum(1).max() < 1e-4  # 19 directions hold 20 centred rows exactly
    assert (without.sum(1) > 0.05).sum() == 4


def test_every_network_starts_near_pca_and_as_a_part_of_the_supernet():
    space, rows = space_for(factors(200, 10), code_width=3)
    supernet, pca = space.start(space.supernet, 0), space.pca(3)
    least = errors(space, pca, supernet[space.positions(pca)], rows).sum(1).mean()
    for genome, _ in drawn(space, 2):
        genome = genome.changed(output="linear", strength=1)
        loss = errors(space, genome, supernet[space.positions(genome)], rows).sum(1).mean()
        assert loss < least + 0.03 and least < 0.05


@pytest.mark.parametrize("task", ["reconstruct", "detect"])
@pytest.mark.parametrize("images", [False, True])
def test_the_exported_file_has_the_errors_that_sites_measure(task, images):
    colours = [strokes(40, seed, side=11)[0][:, :9] for seed in range(3)]
    source, cells = (np.stack(colours, -1), 9 * 11 * 3) if images else (curve(40, gaps=0.1), 7)
    space, rows = space_for(source, task=task, sites=1)
    for genome, weights in drawn(space, 1):
        content = to_onnx(space.model(genome, weights), space.study)
        onnx.checker.check_model(onnx.load(io.BytesIO(content)))
        expected = errors(space, genome, weights, rows).nansum(1)
        assessed, _ = Model(content).predict_labelled(source)
        given = assessed["score"] if task == "detect" else assessed["error"]
        unit = 1 if task == "detect" else space.task.unit * cells
        np.testing.assert_allclose(given / unit, expected, rtol=2e-3, atol=1e-6)


def test_a_row_s_answer_does_not_depend_on_gaps_in_its_batch():
    table = factors(30, 6)
    space, _ = space_for(table)
    genome, weights = next(drawn(space, 1))
    session = onnxruntime.InferenceSession(to_onnx(space.model(genome, weights), space.study))
    table.iloc[1, 2] = np.nan
    alone, together = (
        session.run(["numbers"], {name: table[[name]].to_numpy()[:count] for name in table})[0]
        for count in (1, 7)
    )
    np.testing.assert_allclose(alone[0], together[0], rtol=1e-5)
    assert np.isfinite(together).all()


@pytest.mark.parametrize("images", [False, True])
def test_private_training_clips_what_each_row_adds_penalties_too(images):
    space, rows = space_for(strokes(12)[0] if images else curve(12, gaps=0.2), sites=1)
    for genome, weights in drawn(space, 1):
        part = Train(
            network=space.network(genome),
            weights=weights[None],
            splits=(Split(),),
            task=space.task,
            local=LocalTraining(batch=1),
            rows=1,
            clip=0.01,
            noise=1,
        )
        sites = [
            SiteRows("", row[None].numpy(), np.zeros(1, int), np.zeros(1, "i1")) for row in rows
        ]
        learning = Learning(RowStore(sites, torch.device("cpu"), 0), None, [0])
        if genome.genes["kind"] == "contractive":
            with pytest.raises(ValueError, match="used once"):
                learning.train(part)
        else:
            np.testing.assert_allclose(learning.train(part).norm(dim=1), 0.01, rtol=2e-3)


def test_the_identity_is_the_worst_detector():
    space, rows = space_for(factors(300, 8, causes=2), task="detect")
    task, rows = space.task, rows[None]

    def loss(forward):
        return task.examine(forward, rows)[0, :, 1].mean()

    network = space.network(space.pca(2))
    run = Pass(network.tensors(torch.tensor(space.start(network, None))[None]))
    assert loss(task.wanted) == 0.5
    assert loss(lambda given: network.forward(given, run)) < 0.4
    assert torch.equal(task.corrupt(rows)[:, 5:9], task.corrupt(rows[:, 5:9]))


def test_a_cluster_of_anomalies_moves_neither_a_detector_s_centre_nor_its_components():
    table = factors(400, 8, causes=2)
    usual = table[60:]
    table[:60] += 12
    space, rows = space_for(table, task="detect", code_width=3, sites=1)
    np.testing.assert_allclose(space.features.scaled.centre, usual.mean(), atol=0.3)
    scores = errors(space, space.pca(3), space.start(space.network(space.pca(3)), 0), rows).sum(1)
    assert scores[:60].min() > 10 * scores[60:].quantile(0.95)


def test_lying_far_out_counts_twice_what_pca_leaves_of_the_rows_that_it_was_fitted_on():
    simulation = load_simulation([factors(150, 12)], Study(task="detect", sites=1, test_fraction=0))
    space, rows = space_for(factors(150, 12), task="detect", code_width=3, sites=1)
    is_core = rows.square() @ torch.tensor(space.task.emphasis) <= space.task.radius
    core = rows.numpy()[is_core.numpy() & (simulation.sites[0].folds != 0)]
    left = PCA().fit(core).singular_values_[3:]
    shrunk = (1 - space.network(space.pca(3)).layers[-1].factor) ** 2
    expected = 2 * np.square(left).sum() / np.square(core).sum()
    assert shrunk / (1 - shrunk) == pytest.approx(expected, rel=0.1)
