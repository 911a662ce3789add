from dataclasses import replace
from typing import get_args
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fednas.features.table import MISSING, Features, Scaled, Terms
from fednas.networks.convolution import Flatten, Pool
from fednas.networks.dense import Activation, Dense
from fednas.networks.encode import Embedding, Encode
from fednas.networks.network import Network, Sum
from fednas.privacy.ledger import Ledger
from fednas.privacy.refusal import Code, Refusal
from fednas.requests import AnyPart, Request
from fednas.requests.compression import Distil, Mimic
from fednas.requests.learning import Deliver, LocalTraining, Score, Train
from fednas.requests.part import Part, Split
from fednas.requests.statistics import TARGET, Census, Histogram, Moments, Products
from fednas.rows import TEST, SiteRows
from fednas.site.stack import Stack
from fednas.study import Study
from fednas.tasks import Classify, Regress

TERMS = Terms(columns=np.arange(3))
SCALED = Scaled(terms=TERMS, centre=np.zeros(3), scale=np.ones(3))
FEATURES = Features(
    scaled=SCALED,
    fill=np.array([np.nan, 0, MISSING], np.float32),
    mixed=np.zeros(0, int),
    components=np.zeros((0, 0), np.float32),
    flagged=np.zeros(0, int),
)
TWO, THREE = Classify(priors=(0.5, 0.5)), Classify(priors=(0.3, 0.3, 0.4))
NUMBER = Regress(centre=0, scale=1)
EDGES = np.array([[-1.0, 0.0, 1.0]])


def study(task=TWO, epsilon=1000):
    classes = () if task is NUMBER else ("a", "b", "c")[: task.outputs]
    return Study(epsilon=epsilon, classes=classes, device="cpu")


def site(task=TWO, rows=12):
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.normal(size=(rows, 2)), rng.integers(0, 2, rows)])
    targets = rng.normal(size=rows) if task is NUMBER else rng.integers(0, 2, rows)
    return SiteRows("site", inputs, targets, (np.arange(rows) % 6 - 1).astype(np.int8))


def learner(task, size=1.0, outputs=None):
    """Nothing in this network bounds its inputs, and its embedding is too short for some rows."""
    encode = Encode(
        ramp_sources=np.arange(2),
        ramps=np.array([[1, 1e30], [0, 0], [-np.inf] * 2, [np.inf] * 2], np.float32),
        level_sources=np.zeros(0, int),
        levels=np.zeros(0, np.float32),
        embeddings=(Embedding(source=2, levels=4, width=2),),
    )
    hidden = Dense(name="hidden", inputs=4, outputs=5), Activation(function="relu")
    head = Dense(name="head", inputs=5, outputs=outputs or task.outputs)
    network = Network(layers=(encode, *hidden, head))
    weights = np.random.default_rng(0).normal(0, size, (1, network.parameters()))
    return {"network": network, "weights": weights.astype("f4"), "splits": (Split(),), "task": task}


def train(task=TWO, size=1.0, **changes):
    fields = {"local": LocalTraining(batch=1), "rows": 1, "noise": 1, "clip": 0.7}
    return Train(**learner(task, size) | fields | changes)


def every_private_part(task, size=1.0):
    with_target = Terms(columns=np.array([0, TARGET]))
    return [
        Census(classes=len(study(task).classes), noise=1),
        Histogram(split=Split(), terms=with_target, edges=EDGES, noise=1),
        Histogram(split=Split(), terms=TERMS, edges=EDGES, task=task, noise=1),
        Moments(split=Split(), scaled=SCALED, noise=1),
        train(task, size),
        Score(**learner(task, size), full=False, noise=1),
        Score(**learner(task, size), noise=1),
    ]


def request(*parts, round=0):
    return Request(round=round, features=FEATURES, parts=parts).to_bytes()


def before_noise(parts, rows, task):
    with mock.patch("fednas.site.stack.gaussian", np.zeros):
        answer = Stack(study(task), [rows]).answer(request(*parts), 0)
    return np.split(answer, np.cumsum([part.size() for part in parts])[:-1])


def with_rows(rows, inputs, targets, fold):
    """The new rows come first, so that every other row's position changes."""
    return replace(
        rows,
        inputs=np.vstack([inputs, rows.inputs]),
        targets=np.concatenate([np.array(targets, rows.targets.dtype), rows.targets]),
        folds=np.concatenate([np.full(len(targets), fold, np.int8), rows.folds]),
    )


def test_every_kind_that_declares_a_sensitivity_is_put_to_the_test():
    kinds = get_args(get_args(AnyPart)[0])
    declaring = {kind for kind in kinds if kind.sensitivity is not Part.sensitivity}
    assert declaring - {Deliver, Distil, Mimic} == set(map(type, every_private_part(TWO)))


cells = st.floats() | st.floats(-3, 3) | st.just(0.0)
extremes = st.tuples(cells, cells, st.integers(-1, 50), st.floats(allow_nan=False))


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    task=st.sampled_from([TWO, THREE, NUMBER]),
    size=st.sampled_from([0, 1e-3, 1, 1e4, 1e30]),
    person=st.lists(extremes, min_size=1, max_size=3),
    fold=st.integers(TEST, 4),
)
def test_one_row_or_person_moves_no_answer_past_its_sensitivity(task, size, person, fold):
    inputs, targets = np.array(person)[:, :3], np.array(person)[:, 3]
    if task is not NUMBER:
        targets = (np.sign(targets) + 1).clip(max=task.outputs - 1)
    without = site(task)
    including = with_rows(without, inputs, targets, fold)
    if len(person) > 1:
        without = replace(without, groups=np.arange(12))
        including = replace(including, groups=np.r_[[99] * len(person), :12])
    parts = every_private_part(task, size)
    answers = before_noise(parts, without, task), before_noise(parts, including, task)
    for part, before, after in zip(parts, *answers, strict=True):
        charged = fold in {fold for fold, _ in part.charges()}
        assert np.linalg.norm(after - before) <= charged * part.sensitivity() + 1e-4


def test_no_sensitivity_is_needlessly_large():
    parts = every_private_part(TWO, size=30)
    added = [with_rows(site(), [[4, 1e-29, 1]], [label], 0) for label in (0, 1)]
    answers = [before_noise(parts, rows, TWO) for rows in [site(), *added]]
    for part, before, *afters in zip(parts, *answers, strict=True):
        assert max(np.linalg.norm(one - before) for one in afters) > 0.8 * part.sensitivity()


@pytest.mark.parametrize("part", every_private_part(TWO), ids=lambda part: part.kind)
def test_each_site_adds_noise_of_the_declared_scale(part):
    part, sites = part.model_copy(update={"noise": 3.0}), 5000 // part.size() // 20
    stack, (exact,) = Stack(study(), [site()] * sites), before_noise([part], site(), TWO)
    answers = [stack.answer(request(*[part] * 20), at) for at in range(sites)]
    noise = np.reshape(answers, (-1, part.size())) - exact
    assert noise.std(axis=0, ddof=1).mean() == pytest.approx(3 * part.sensitivity(), rel=0.06)
    assert abs(noise.mean()) < 0.1 * noise.std()
    assert len(np.unique(noise)) == noise.size


def test_the_sample_has_the_rate_that_is_charged_and_is_drawn_afresh():
    part = Histogram(split=Split(share=0.25), terms=TERMS, edges=EDGES, noise=1)
    counts = [answer.sum() / 3 for answer in before_noise([part] * 200, site(rows=480), TWO)]
    assert {release.rate for _, release in part.charges()} == {0.25}
    assert np.mean(counts) == pytest.approx(400 * 0.25, abs=4)
    assert np.std(counts) == pytest.approx((400 * 0.25 * 0.75) ** 0.5, rel=0.3)


def test_the_same_seed_gives_other_noise():
    first, second = (Stack(study(), [site()]).answer(request(train()), 0) for _ in range(2))
    assert (first != second).all()


TWICE = {"weights": np.repeat(learner(TWO)["weights"], 2, axis=0), "splits": (Split(), Split())}
UNBOUNDED = {
    "no noise": train(noise=None),
    "local steps": train(local=LocalTraining(batch=1, steps=2)),
    "the site's priors": train(local=LocalTraining(batch=1, correct_drift=True)),
    "rows scored twice": Score(**learner(TWO) | TWICE, noise=1),
    "other classes": train(THREE),
    "a centre for each row": Moments(
        split=Split(), scaled=SCALED.model_copy(update={"centre": np.zeros((10, 3))}), noise=1
    ),
    "a teacher": Distil(
        **dict(train()) | {"kind": "distil"}, teacher=train().network, teacher_weights=EDGES[0]
    ),
    "no sensitivity": Products(
        split=Split(), scaled=SCALED, buckets=1, bucket_of=EDGES, signs=EDGES, noise=1
    ),
}


@pytest.mark.parametrize("part", UNBOUNDED.values(), ids=UNBOUNDED)
def test_a_site_refuses_what_it_cannot_bound(part):
    with pytest.raises(ValueError, match=r"no bound|demands noise|not the study's|too many axes"):
        Stack(study(), [site()]).answer(request(part), 0)


def test_no_branch_may_broadcast_over_the_rows():
    flat = Network(layers=(Flatten(), Dense(name="flat", inputs=1, outputs=1)))
    mixing = Sum(layers=(Network(layers=()), flat))
    layers = mixing, Pool(window=(99, 99)), Flatten(), Dense(name="head", inputs=1, outputs=2)
    network = Network(layers=layers)
    part = train(network=network, weights=np.ones((1, network.parameters()), np.float32))
    images = replace(site(), inputs=np.ones((12, 1, 1, 1), np.float32))
    with pytest.raises(ValueError, match="refused"):
        Stack(study(), [images]).answer(Request(round=0, parts=(part,)).to_bytes(), 0)


def test_each_replica_is_charged():
    assert len(train(**TWICE).charges()) == 2 * len(train().charges())


@pytest.mark.parametrize("share", [1, 1e-9])
def test_a_faulty_request_fails_whatever_rows_are_drawn(share):
    split, narrow = Split(share=share), learner(TWO, outputs=1)
    rows = replace(site(), targets=np.zeros(12, int))
    for part in [
        Histogram(split=split, terms=Terms(columns=np.array([9])), edges=EDGES, noise=1),
        train(**narrow | {"splits": (split,)}),
        Score(**narrow | {"splits": (split,)}, noise=1),
    ]:
        with pytest.raises((ValueError, IndexError)):
            Stack(study(), [rows]).answer(request(part), 0)


def test_a_repeat_is_free_only_while_it_gets_the_same_noise(tmp_path):
    def start():
        ledger = Ledger(tmp_path / "ledger.json", budget=budget)
        return Stack(study(epsilon=1), [site()], ledger=ledger)

    budget = study(epsilon=1).budget()
    asked, stack = request(train(noise=budget.noise(0.4))), start()
    first = stack.answer(asked, 0)
    assert (stack.answer(asked, 0) == first).all()
    assert (start().answer(asked, 0) != first).all()
    with pytest.raises(Refusal) as refusal:
        start().answer(asked, 0)
    assert refusal.value.code is Code.SPENT


def test_a_large_stack_pays_once_for_each_time_that_a_site_answers():
    budget = study(epsilon=1).budget()
    ledger, asked = Ledger(None, budget=budget), request(Census(classes=2, noise=budget.noise(0.3)))
    stack = Stack(study(epsilon=1), [site()] * 70, ledger=ledger)
    for at in [*range(70), 0]:
        stack.answer(asked, at)
    assert ledger.left([0]) == pytest.approx(0.4)
