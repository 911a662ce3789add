"""The GPU path: on tensors without values anywhere, and on a real device where there is one."""

import numpy as np
import pytest
import torch

import fednas
from fednas.networks import pixels
from fednas.networks.dense import Activation, Dense
from fednas.networks.encode import Embedding, Encode
from fednas.networks.layer import Pass
from fednas.networks.network import Network
from fednas.rows import SiteRows
from fednas.site import kernel
from fednas.site.learning import Learning
from fednas.site.room import Room, Tiling
from fednas.site.store import RowStore
from tests.pictures import (
    every_block,
    random_weights,
    site_of,
    space_of,
    strokes,
    training,
    without_augmentation,
)

SPACE = space_of()
CONVOLUTIONS = SPACE.network(every_block(SPACE))
ENCODE = Encode(
    ramp_sources=np.array([0, 1]),
    ramps=np.array([[1, 1], [0, 0], [-3, -3], [3, 3]], np.float32),
    level_sources=np.array([2]),
    levels=np.ones(1, np.float32),
    embeddings=(Embedding(source=2, levels=6, width=3),),
)
HIDDEN = Dense(name="a", inputs=6, outputs=8), Activation(function="relu")
DENSE = Network(layers=(ENCODE, *HIDDEN, Dense(name="b", inputs=8, outputs=3)))


def gpu(test):
    return pytest.mark.gpu(pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")(test))


def sites_for(network):
    sites = [site_of(SPACE, 30, seed=1), site_of(SPACE, 7, seed=2)]
    if network is not DENSE:
        return sites
    return [
        SiteRows("", one.inputs[:, 0, 0, :3] % 4 * np.float32(1), one.targets, one.folds)
        for one in sites
    ]


def learning(network, device):
    return Learning(RowStore(sites_for(network), torch.device(device), 0), None, [0])


def distance(found, expected):
    return ((found.cpu() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("options", [{"steps": 2}, {"noise": 1}], ids=["plain", "private"])
@pytest.mark.parametrize("network", [CONVOLUTIONS, DENSE], ids=["images", "table"])
def test_training_stays_on_the_device_and_reads_nothing_back(monkeypatch, network, options):
    """Meta tensors have no values to wait for, and do not mix with those of the CPU."""
    monkeypatch.setattr(kernel, "Generator", lambda device: torch.Generator())
    store = RowStore(sites_for(network), torch.device("meta"), 0, batch_memory=100)
    store._resident = True
    part = training(network, **options)
    answer = Learning(store, None, [0]).train(part)
    assert (answer.device.type, answer.shape) == ("meta", (2, part.size()))


def test_with_bfloat16_at_hand_maps_are_in_it_and_channels_last(monkeypatch):
    monkeypatch.setattr(pixels, "_has_bfloat16", lambda device: True)
    run = Pass(CONVOLUTIONS.tensors(torch.tensor(random_weights(CONVOLUTIONS)[None])), batch=30)
    run.generator, values = torch.Generator(), torch.from_numpy(sites_for(None)[0].inputs)[None]
    for layer in CONVOLUTIONS.layers:
        values = layer.forward(values, run)
        if values.dim() == 5 and layer.macs():
            assert (values.dtype, values.stride(2)) == (torch.bfloat16, 1)
    assert values.dtype == torch.float32


def test_stacked_sites_in_bfloat16_answer_as_each_does_alone(monkeypatch):
    monkeypatch.setattr(pixels, "_has_bfloat16", lambda device: True)
    part = training(CONVOLUTIONS)
    alone = learning(CONVOLUTIONS, "cpu").train(part)
    monkeypatch.setattr(Room, "tiling", lambda *_, **__: Tiling(100, stacked=True))
    assert distance(learning(CONVOLUTIONS, "cpu").train(part), alone) < 0.02


@gpu
@pytest.mark.parametrize(
    ("network", "privacy", "tolerance"),
    [
        (DENSE, {}, 1e-5),
        (DENSE, {"noise": 1}, 1e-5),
        (without_augmentation(CONVOLUTIONS), {}, 0.15),  # bfloat16
        (without_augmentation(CONVOLUTIONS), {"noise": 1}, 1e-4),
    ],
    ids=["table", "private table", "images", "private images"],
)
def test_a_gpu_answers_as_a_cpu_does(network, privacy, tolerance):
    part = training(network, **privacy)
    found, expected = (learning(network, device).train(part) for device in ("cuda", "cpu"))
    size = network.parameters()
    assert distance(found[:, :size], expected[:, :size]) < tolerance


@gpu
@pytest.mark.parametrize("network", [CONVOLUTIONS, DENSE], ids=["images", "table"])
def test_training_never_waits_for_the_gpu(network):
    part, site = training(network, steps=2), learning(network, "cuda")
    site.train(part)  # moves the rows there
    torch.cuda.set_sync_debug_mode("error")
    try:
        answer = site.train(part)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert answer.isfinite().all()


@gpu
def test_a_full_gpu_shrinks_the_micro_batches(caplog):
    space = space_of(40, 40)
    network = space.network(every_block(space))
    part, sites = training(network, batch=8000), [site_of(space, 8000, seed=1)]
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / total)
    try:
        found = Learning(RowStore(sites, torch.device("cuda"), 0), None, [0]).train(part)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    expected = Learning(RowStore(sites, torch.device("cuda"), 0), None, [0]).train(part)
    assert "Out of memory" in caplog.text
    assert distance(found[:, :-1], expected[:, :-1].cpu()) < 0.05


@gpu
@pytest.mark.parametrize("kind", ["images", "table"])
def test_a_whole_run_on_a_gpu_gives_the_same_model_twice(tmp_path, kind):
    images, labels = strokes(600)
    data = (images, labels) if kind == "images" else (images.max(2), labels)
    runs = [
        fednas.simulate(data, out=tmp_path / name, device="cuda", effort=0.1, compress=False)
        for name in "ab"
    ]
    assert runs[0].test["accuracy"] > 0.9
    assert runs[0].to_onnx() == runs[1].to_onnx()
