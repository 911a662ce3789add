"""The ways to estimate fitness, and the search around them."""

from dataclasses import replace

import numpy as np
import pytest

from fednas import UsageError, plugins
from fednas.coordinator.federation import Federation
from fednas.coordinator.fitness import estimator_for
from fednas.coordinator.fitness.estimator import Estimation
from fednas.coordinator.groundwork import table_space
from fednas.coordinator.plan import plan_for_table
from fednas.coordinator.progress import Deadline
from fednas.coordinator.search import Search, found, search
from fednas.evolution import Genome
from fednas.evolution.random_search import RandomSearch
from tests.support import Clear, mixed_table, profiled


@pytest.fixture(scope="module")
def setting():
    first, state, sites = profiled(mixed_table(400), without="formulas,links", max_macs=2000)

    def make(rounds=0, **options):
        study = first.study.replace(**{"population": 3, "generations": 2} | options)
        plan = replace(plan_for_table(study, state.profile.rows, 3), batch=32)
        return Federation(Clear(study, sites), rounds), table_space(state, study), plan

    return make


def estimate(estimator, genomes):
    while (estimates := estimator.advance(genomes, 0)) is None:
        pass
    return estimates


def prepared(setting, **options):
    federation, space, plan = setting(**options)
    state = Estimation()
    genomes = RandomSearch(space.pool, 3, np.random.default_rng(0)).ask()
    return estimator_for(space.study)(state, federation, space, plan), state, genomes, space


def test_halving_trains_the_best_third_on_and_remembers_them_all(setting):
    estimator, state, genomes, _ = prepared(setting, fitness="halving")
    first = estimate(estimator, genomes)
    assert sorted(one.rounds for one in state.memory) == [4, 4, 4, 4, 12, 36]
    assert (state.work.rounds, state.work.steps) == (37, 4 * 5 + 13 + 36)
    again = estimate(estimator, genomes[::-1])
    assert [one.scores for one in again] == [one.scores for one in first[::-1]]
    assert state.work.rounds == 37


def test_without_memory_a_genome_inherits_from_itself_and_improves(setting):
    estimator, state, _, space = prepared(setting, fitness="inherit", fitness_memory=False)
    linear = space.baselines()["linear"]
    losses = [estimate(estimator, [linear])[0].scores.loss for _ in range(3)]
    assert losses[0] > losses[1] > losses[2] and state.work.rounds == 21


def test_a_child_starts_from_its_nearest_relative(setting):
    estimator, _, _, space = prepared(setting, fitness="inherit")
    parent = Genome(space.pool.smallest().genes, (0, 1))
    _, trained = estimate(estimator, [Genome(parent.genes, (2,)), parent])
    child = Genome(parent.genes, (0, 1, 3))
    start = estimator._starting_weights(child)
    shared = np.isin(space.positions(child), space.positions(parent))
    assert not shared.all() and start[shared].tolist() == trained.weights.tolist()


def test_a_share_of_the_rows_is_read(setting):
    def rows(share):
        estimator, _, genomes, _ = prepared(setting, fitness_rows=share)
        return estimate(estimator, genomes[:1])[0].scores.rows

    assert rows(0.5) == pytest.approx(rows(1) / 2, abs=8)


@pytest.mark.parametrize(("fitness", "stop"), [("supernet", 1), ("inherit", 9)])
def test_a_search_stopped_in_any_round_goes_on_to_the_same_end(setting, fitness, stop):
    whole, broken = Search(), Search()
    federation, space, plan = setting(fitness=fitness)
    assert len(list(search(whole, federation, space, plan, Deadline()))) == federation.rounds
    rounds = search(broken, *setting(fitness=fitness), Deadline())
    for _ in range(stop):
        next(rounds)
    broken = Search.from_bytes(broken.to_bytes())
    list(search(broken, *setting(stop, fitness=fitness), Deadline()))
    assert found(broken.history) == found(whole.history)


def test_what_the_supernet_learnt_outlasts_a_resume_after_the_search(setting):
    state, (federation, space, plan) = Search(), setting(generations=10, population=2)
    list(search(state, federation, space, plan, Deadline()))
    _, resumed, _ = setting()
    list(search(Search.from_bytes(state.to_bytes()), federation, resumed, plan, Deadline()))
    assert np.any(space.pool.guide.learnt)
    assert np.array_equal(resumed.pool.guide.learnt, space.pool.guide.learnt)


def test_the_control_hands_on_the_best_of_all_its_generations(setting):
    state = Search()
    list(search(state, *setting(strategy="random", generations=4), Deadline()))
    cheapest = min(past.measures[:, 1].min() for past in state.history)
    assert min(one.objectives[1] for one in state.candidates) == cheapest
    assert {one.genome for one in state.candidates} - set(state.history[-1].genomes())


def test_a_strategy_that_takes_more_than_its_budget_is_refused(setting):
    name = plugins.name_of("strategy", lambda pool, size, rng: RandomSearch(pool, size + 1, rng))
    with pytest.raises(UsageError, match="1 to 6 genomes"):
        next(search(Search(), *setting(strategy=name), Deadline()))
