"""What sites answer for compression, against values worked out here."""

import numpy as np
import pytest
import torch

from fednas.features.table import Features, Scaled, Terms
from fednas.networks.dense import Activation, Dense
from fednas.networks.network import Network
from fednas.requests import Request, compression
from fednas.requests.compression import Distil, Mimic, Survey
from fednas.requests.learning import LocalTraining
from fednas.requests.part import Split
from fednas.rows import TEST
from fednas.site import compression as site_side
from fednas.site.policy import admit
from fednas.study import Study
from fednas.tasks import Classify
from tests.pictures import every_block, random_weights, site_of, space_of, training
from tests.support import federation_of, site

TASK = Classify(priors=(0.5, 0.5))
NETWORK = Network(
    layers=(
        Dense(name="first", inputs=3, outputs=4),
        Activation(function="relu"),
        Dense(name="last", inputs=4, outputs=2),
    )
)
ROWS = np.random.default_rng(0).normal(1, 2, (50, 3))
TARGETS = np.arange(50) % 2
NONE = np.zeros(0, np.int64)
PLAIN = Features(
    scaled=Scaled(terms=Terms(columns=np.arange(3)), centre=np.zeros(3), scale=np.ones(3)),
    fill=np.zeros(3, np.float32),
    mixed=NONE,
    components=np.zeros((0, 0), np.float32),
    flagged=NONE,
)
COMMON = {"network": NETWORK, "weights": random_weights(NETWORK)[None], "task": TASK, "rows": 50}
SURVEY = Survey(splits=(Split.without(0),), **COMMON)
DISTIL = Distil(
    splits=(Split(),),
    local=LocalTraining(batch=50),
    teacher=NETWORK,
    teacher_weights=5 * random_weights(NETWORK, 1),
    **COMMON,
)
MIMIC = Mimic(
    splits=(Split(folds=(0,)),),
    teacher=NETWORK,
    teacher_weights=DISTIL.teacher_weights,
    **{name: COMMON[name] for name in ("network", "weights", "task")},
)


def ask(part):
    uneven = site(ROWS[:10], TARGETS[:10]), site(ROWS[10:], TARGETS[10:])
    return federation_of(*uneven).sum([part], PLAIN)[0]


def hidden_and_outputs(weights, rows):
    first, bias, last, end = NETWORK.tensors(weights).values()
    hidden = (torch.tensor(rows).float() @ first + bias).relu()
    return hidden, hidden @ last + end


@pytest.mark.parametrize("widest", [4, 3])
def test_a_survey_gives_the_pooled_moments_of_its_folds_alone(monkeypatch, widest):
    for module in compression, site_side:
        monkeypatch.setattr(module, "WIDEST_IN_PAIRS", widest)
    activity = ask(SURVEY)["last"]
    rows = ROWS[np.arange(50) % 5 != 0]
    hidden = hidden_and_outputs(torch.tensor(SURVEY.weights[0]), rows)[0].numpy()
    products = hidden.T @ hidden / len(rows)
    np.testing.assert_allclose(activity.means, hidden.mean(0), atol=1e-6)
    np.testing.assert_allclose(
        activity.products, products if widest == 4 else products.diagonal(), atol=1e-6
    )


def test_a_student_is_pulled_towards_its_teacher_and_the_targets():
    weights = torch.tensor(DISTIL.weights[0], requires_grad=True)
    outputs = hidden_and_outputs(weights, ROWS)[1]
    taught = hidden_and_outputs(torch.tensor(DISTIL.teacher_weights), ROWS)[1]
    functional = torch.nn.functional
    apart = functional.kl_div(
        (outputs / 2).log_softmax(1), (taught / 2).softmax(1), reduction="batchmean"
    )
    (0.5 * 4 * apart + 0.5 * functional.cross_entropy(outputs, torch.tensor(TARGETS))).backward()
    np.testing.assert_allclose(ask(DISTIL)[0], weights.grad, atol=1e-5)


def test_mimicry_is_the_pooled_divergence_from_the_teacher_on_its_fold():
    outputs, taught = (
        hidden_and_outputs(torch.tensor(weights), ROWS[::5])[1] / 2
        for weights in (MIMIC.weights[0], MIMIC.teacher_weights)
    )
    apart = torch.nn.functional.kl_div(outputs.log_softmax(1), taught.softmax(1), reduction="sum")
    scores = ask(MIMIC)
    assert (scores.rows, scores.loss) == (10, pytest.approx(4 * apart.item() / 10, rel=1e-4))


def test_students_share_their_teachers_work_and_no_other_teachers(monkeypatch):
    other = DISTIL.model_copy(update={"teacher_weights": random_weights(NETWORK, 2)})
    parts = [DISTIL, DISTIL.model_copy(update={"weights": 2 * DISTIL.weights}), other]
    alone, passes, forward = list(map(ask, parts)), [], Network.forward
    monkeypatch.setattr(Network, "forward", lambda *given: passes.append(1) or forward(*given))
    uneven = site(ROWS[:10], TARGETS[:10]), site(ROWS[10:], TARGETS[10:])
    np.testing.assert_array_equal(federation_of(*uneven).sum(parts, PLAIN), alone)
    assert len(passes) == 3 + 2


def test_a_teacher_sees_each_image_as_its_student_does(monkeypatch):
    monkeypatch.setattr(compression, "_TEACHER_SHARE", 1.0)
    space = space_of()
    part = training(space.network(every_block(space)))
    fields = dict(part) | {"kind": "distil", "teacher": part.network}
    own_teacher = Distil(**fields, teacher_weights=part.weights[0])
    plain, taught = federation_of(site_of(space, 30, 0)).sum([part, own_teacher])
    assert np.abs(taught).max() < 1e-5 * np.abs(plain).max()


@pytest.mark.parametrize("part", [SURVEY, DISTIL, MIMIC])
def test_sites_refuse_them_on_test_rows_and_under_epsilon(part):
    on_test = part.model_copy(update={"splits": (Split(folds=(TEST,)),)})
    with pytest.raises(ValueError, match="test rows are only scored"):
        admit(Request(round=0, parts=(on_test,)), Study())
    noised = part.model_copy(update={"noise": 1.0})
    with pytest.raises(ValueError, match="has no bound"):
        admit(Request(round=0, parts=(noised,)), Study(epsilon=1))
