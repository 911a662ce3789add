"""Double sampling: fixed groups of sites, each with its own subnet and its own secure sum."""

import dataclasses

import numpy as np
import pytest

import fednas
from fednas.coordinator.federation import Federation
from fednas.coordinator.subnets import Overlap, Update
from fednas.errors import UsageError
from fednas.flower.engines import federate
from fednas.flower.server_app import GridChannel
from fednas.networks.dense import Dense
from fednas.networks.network import Network
from fednas.privacy.refusal import Code, RoundAbandoned
from fednas.requests import Request
from fednas.requests.learning import LocalTraining, Score, Train
from fednas.requests.part import Split
from fednas.site.stack import Stack
from fednas.study import Study
from fednas.tasks import Classify
from tests.flower import test_faults
from tests.pictures import strokes
from tests.privacy.test_secure_sum import Sites, refusal
from tests.support import federation_of, site


class Grouped(test_faults.Network):
    """Sites a, c and e are one group, and b, d and f the other."""

    def __init__(self, **options):
        super().__init__(sites=6, **options)
        self.terms = dataclasses.replace(self.terms, groups=2)
        self.members = [self.start(site) for site in range(6)]
        self.channel = self.connect()

    def pull_messages(self, ids):
        asked = [mail for mail in self.mail if mail[1].metadata.reply_to_message_id in ids]
        others, self.mail = [mail for mail in self.mail if mail not in asked], asked
        arrived = super().pull_messages(ids)
        self.mail += others
        return arrived

    def sites_summed(self, name):
        totals = self.channel.sum_groups([(name + b"0", 2, 0), (name + b"1", 2, 0)])
        return {group: total.values[0] for group, total in totals.items()}


def test_a_site_joins_no_small_sum_but_that_of_its_whole_group():
    sites = Sites([[1.0]] * 8)
    sites.terms = dataclasses.replace(sites.terms, groups=2)
    sites.members = [sites.start(site) for site in range(8)]
    for company in [0, 2, 4], [0, 1, 2, 3], [0, 2, 4, 7], [0, 2, 4, 6, 7]:
        assert refusal(sites.members[0], sites.round(offers=sites.offers(company))) == Code.TOO_FEW
    sites.members[0].contribute(sites.round(offers=sites.offers([0, 2, 4, 6])))


@pytest.mark.parametrize("mishap", ["none", "restart", "flip", "lose"])
def test_each_group_has_a_sum_of_its_own(mishap):
    network = Grouped(mishaps=["none"] * 7 + [mishap])
    assert network.sites_summed(b"first") == {0: 0b010101, 1: 0b101010}
    assert network.sum(1).values[0] == 0b111111


def test_a_group_that_lacks_a_site_sits_out():
    network = Grouped(min_sites=3)
    network.sum(0)
    network.down_until[3] = 1e9
    with pytest.raises(RoundAbandoned):
        network.sites_summed(b"first")
    assert network.sites_summed(b"second") == {0: 0b010101}
    network.down_until[0] = 1e9
    with pytest.raises(RoundAbandoned):
        network.sites_summed(b"third")
    assert network.sites_summed(b"fourth") == {}


def test_each_subnet_gets_its_own_groups_gradient_and_all_sites_score():
    rng, task = np.random.default_rng(0), Classify(priors=(0.5, 0.5))
    sites = [site(rng.normal(size=rows), np.arange(rows) % 2) for rows in range(4, 10)]
    sites = [dataclasses.replace(one, inputs=one.inputs.astype("f4")) for one in sites]
    common = {"network": Network(layers=(Dense(name="only", inputs=1, outputs=2),)), "task": task}
    weights = rng.normal(size=(2, 1, 4)).astype("f4")
    training = [
        Train(weights=one, splits=(Split(),), local=LocalTraining(batch=10), rows=39, **common)
        for one in weights
    ]
    scoring, found = [Score(weights=weights[0], splits=(Split(),), **common)], []

    def main(channel):
        found.extend(Federation(channel).train_subnets(training, scoring, None))

    federate(Study(device="cpu", site_groups=2), sites, Stack, main)
    updates, (scores,) = found
    assert [update.share for update in updates] == pytest.approx([18 / 39, 21 / 39])
    for group, update in enumerate(updates):
        (alone,) = federation_of(*sites[group::2]).sum([training[group]])
        np.testing.assert_allclose(update.gradient, alone[0], atol=1e-6)
    assert scores.loss == pytest.approx(federation_of(*sites).sum(scoring)[0].loss)


def test_a_weight_is_averaged_by_rows_over_those_that_trained_it():
    places = [np.array([0, 1]), np.array([1, 3]), np.array([1, 4])]
    gradients = np.array([[5, 0], [4, 7], [0, 0]], "f4")
    overlap = Overlap(places, list(map(Update, gradients, [0.25, 0.75, 0])))
    assert overlap.touched.tolist() == [0, 1, 3]
    assert overlap.gradient.tolist() == [5, 3, 7]


def test_a_search_deals_one_subnet_to_each_group_and_learns(tmp_path, monkeypatch):
    hands = []

    def sum_groups(channel, asked, real=GridChannel.sum_groups):
        for request, *_ in asked:
            hands.append([one for one in Request.from_bytes(request).parts if one.kind == "train"])
        return real(channel, asked)

    monkeypatch.setattr(GridChannel, "sum_groups", sum_groups)
    options = {"sites": 6, "site_groups": 2, "effort": 0.01, "population": 2, "compress": False}
    result = fednas.simulate(strokes(120), out=tmp_path / "a", **options)
    assert len(hands) == 2 * result.summary["stages"][1]["rounds"]
    assert all(len(hand) == 1 for hand in hands)
    assert hands[0][0].network.shapes() != hands[1][0].network.shapes()
    assert result.test["accuracy"] > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sites": 5}, "at least 6 sites"), ({"sites": 6, "epsilon": 3}, "Leave out --site-groups")],
)
def test_groups_that_cannot_be_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        fednas.simulate(strokes(60), out=tmp_path / "a", site_groups=2, **options)
    assert not (tmp_path / "a").exists()
