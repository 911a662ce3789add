"""Whole runs on images, as a user makes them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import fednas
import fednas.cli.predict
from fednas.cli import app
from fednas.coordinator import pipeline, progress
from fednas.coordinator.federation import Federation
from fednas.coordinator.images import sizing
from fednas.coordinator.images.flips import harmless_flips, is_same
from fednas.coordinator.orthogonal import evened
from fednas.coordinator.profile import Profile
from fednas.coordinator.progress import Deadline
from fednas.errors import UsageError
from fednas.flower.engines import federate
from fednas.requests.part import Split
from fednas.rows import SiteRows
from fednas.site.stack import Stack
from fednas.tasks.scores import Scores
from tests.pictures import TASK, space_of, strokes

OPTIONS = {
    "sites": 3,
    "partition": "dirichlet:0.5",
    "effort": 0.05,
    "population": 2,
    "compress": False,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fednas.simulate(strokes(300), out=tmp_path_factory.mktemp("runs") / "a", **OPTIONS)


def test_a_network_learns_what_the_report_and_the_file_then_show(run):
    images, labels = strokes(90, seed=1)
    predictions = run.predict(images)
    assert run.test["accuracy"] > 0.9
    assert (predictions["prediction"] == labels).mean() > 0.9
    assert run.evaluate((images, labels))["accuracy"] > 0.9
    logits = run.torch_module()(torch.from_numpy(images[:, None]))
    np.testing.assert_allclose(logits.softmax(1).detach(), predictions.iloc[:, 1:], atol=1e-4)
    page = (run.path / "report.html").read_text()
    assert "Conv" in page
    assert "data:image/png" not in page


def test_only_the_subnet_of_a_round_travels(run):
    events = map(json.loads, (run.path / "events.jsonl").read_text().splitlines())
    sent = [event["bytes_up"] for event in events if event["stage"] == "refit"]
    assert sent
    assert all(0 < size - 4 * run.summary["model"]["parameters"] < 1000 for size in sent)


def test_predict_sorts_a_folder_and_resizes_as_training_does(run, tmp_path):
    images, labels = strokes(6, seed=2)
    (tmp_path / "new").mkdir()
    for name, image in zip("fedcba", images, strict=True):
        larger = Image.fromarray(image).resize((40, 24), Image.Resampling.NEAREST)
        larger.convert("RGB").save(tmp_path / "new" / f"{name}.jpg")
    lines = (
        CliRunner().invoke(app, ["predict", str(run.path), str(tmp_path / "new")]).stdout.split()
    )
    assert lines[0] == "path,prediction,p_0,p_1,p_2"
    expected = [f"{name}.jpg,{label}" for name, label in zip("abcdef", labels[::-1], strict=True)]
    assert [line[:7] for line in lines[1:]] == expected
    (tmp_path / "new" / "c.jpg").write_text("")
    with pytest.raises(UsageError, match=r"broken image: image c\.jpg"):
        run.predict(tmp_path / "new")
    with pytest.raises(UsageError, match="holds no images"):
        run.predict(images[0])


def test_a_run_stopped_in_every_stage_ends_as_an_unbroken_one(run, tmp_path, monkeypatch):
    class Stop(Exception):
        pass

    def save_and_stop(conductor, stage, note, log=pipeline._Conductor._log):
        log(conductor, stage, note)
        if conductor.federation.rounds % 4 == 0 and stage != "test":
            conductor._save()
            raise Stop

    monkeypatch.setattr(pipeline._Conductor, "_log", save_and_stop)
    with pytest.raises(Stop):
        fednas.simulate(strokes(300), out=tmp_path / "b", **OPTIONS)
    for _ in range(run.summary["rounds"] // 4):
        try:
            fednas.resume(tmp_path / "b", strokes(300))
        except Stop:
            continue
    assert (tmp_path / "b" / "model.onnx").read_bytes() == (run.path / "model.onnx").read_bytes()


def test_a_private_run_learns_within_its_epsilon(tmp_path):
    result = fednas.simulate(
        strokes(1500), out=tmp_path / "a", sites=3, epsilon=50, compress=False, effort=0.05
    )
    assert 0 < result.summary["privacy"]["epsilon"] <= 50
    assert result.evaluate(strokes(90, seed=1))["accuracy"] > 0.6


def test_labels_with_fractions_are_regressed(tmp_path):
    images, labels = strokes(120)
    data = images, (labels == 2) * 1000 + 0.5
    assert fednas.simulate(data, out=tmp_path / "a", **OPTIONS).test["r2"] > 0.5


def test_a_private_run_regresses_too(tmp_path):
    def targets(count, seed):
        images, labels = strokes(count, seed)
        return images, 5000.5 + 1000 * (labels == 2) + images[:, 0, 0]

    options = {"sites": 3, "epsilon": 50, "compress": False, "effort": 0.05}
    result = fednas.simulate(targets(1500, 0), out=tmp_path / "a", **options)
    assert 0 < result.summary["privacy"]["epsilon"] <= 50
    assert result.evaluate(targets(90, 1))["r2"] > 0.3


def test_mirror_images_show_which_flips_change_the_class():
    """The class is the brighter side, and the model compares the two."""
    images, labels = strokes(200)[0][:, None] // 4, np.arange(200) % 2
    images[labels == 0, :, :, :4] += 100
    images[labels == 1, :, :, 4:] += 100
    space = space_of(8, 8, 1)
    network = space.network(space.baselines()["linear"])
    weights = np.zeros(network.parameters(), np.float32)
    sides = np.tile([1] * 4 + [-1] * 4, 8)
    network.tensors(weights)["linear.weight"][:, :2] = np.stack([sides, -sides], axis=1)
    site = SiteRows("a", images, labels, np.zeros(200, np.int8))
    model, found = space.model(space.baselines()["linear"], weights), []

    def main(channel):
        found.extend(harmless_flips(model, Split(), Federation(channel)))

    federate(space.study, [site], Stack, main)
    assert found == ["vertical"]


def test_a_flip_must_be_shown_to_be_harmless():
    def scores(loss, hits):
        metrics, tables = {"log_loss": loss}, {"confusion": np.diag(hits).tolist()}
        return Scores(rows=1000, loss=0, loss_error=0, metrics=metrics, tables=tables)

    plain, vague = scores(0.3, [800, 100]), scores(1.0, [800, 100])
    assert is_same(plain, scores(0.32, [790, 95]), TASK)
    assert not is_same(plain, scores(0.5, [790, 95]), TASK)
    assert not is_same(plain, scores(0.32, [800, 40]), TASK)  # one class turns into another
    assert not is_same(vague, vague, TASK)  # too little is learnt to tell


def test_evened_matrices_keep_their_directions():
    left, _, right = torch.linalg.svd(torch.randn(6, 20, generator=torch.manual_seed(0)), False)
    found = left.T @ evened((left * torch.logspace(3, 1, 6) @ right)[None])[0] @ right.T
    torch.testing.assert_close(found, torch.eye(6), atol=0.35, rtol=0)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize(("seconds", "rounds"), [(0.01, 50), (1.0, 11), (100, 2)])
def test_a_stint_ends_with_its_rounds_or_its_time(monkeypatch, seconds, rounds):
    monkeypatch.setattr(progress.time, "monotonic", clock := Clock())
    shares = []
    for share in progress.Stint().turns(50, Deadline(10.5)):
        shares.append(share)
        clock.now += seconds
    assert len(shares) == rounds


@pytest.mark.parametrize(
    ("latency", "speed", "width", "batch"),
    [(0, 1e10, 16, 384), (0, 1e11, 32, 768), (5, 1e10, 24, 1152), (0, 1e7, 8, 192)],
)
def test_the_size_follows_the_speed_of_the_sites(monkeypatch, latency, speed, width, batch):
    monkeypatch.setattr(sizing.time, "monotonic", clock := Clock())

    def train_round(entrants, splits, federation, space, plan):
        clock.now += latency + space.cost(entrants[0].genome).macs * plan.batch / speed

    monkeypatch.setattr(sizing, "train_round", train_round)
    state, profile = sizing.Sizing(), Profile(sites=1, rows=60_000, classes=(3e4, 3e4))
    list(sizing.size_by_trial(state, profile, None, space_of(28, 28, 1).study, Deadline(600)))
    assert (state.size.width, state.size.batch) == (width, batch)


def test_a_fast_device_gets_wide_networks_large_batches_and_strong_augmentation(monkeypatch):
    """As on a GPU, a round's time goes on launches and on masks, and hardly on its rows."""
    monkeypatch.setattr(sizing.time, "monotonic", clock := Clock())

    def train_round(entrants, splits, federation, space, plan):
        cost = space.cost(entrants[0].genome)
        clock.now += 0.02 + 1e-7 * cost.parameters + cost.macs * plan.batch / 1e13

    monkeypatch.setattr(sizing, "train_round", train_round)
    state, profile = sizing.Sizing(), Profile(sites=1, rows=50_000, classes=(25e3, 25e3))
    study = space_of(32, 32).study
    list(sizing.size_by_trial(state, profile, None, study, Deadline(540)))
    space = state.space(study, profile)
    augment = space.network(space.favourites()[0]).layers[1]
    assert state.size.width >= 48 and state.rounds * state.size.batch > 100 * profile.rows
    assert augment.shift == 4 and augment.blank > 8
