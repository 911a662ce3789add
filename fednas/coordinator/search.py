"""The search stage: a strategy proposes genomes, and an estimator has the sites score them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from fednas.coordinator.federation import Federation
from fednas.coordinator.fitness import estimator_for
from fednas.coordinator.fitness.estimator import Estimate, Estimation, Work
from fednas.coordinator.plan import Plan
from fednas.coordinator.progress import Deadline, Note, Rounds
from fednas.errors import UsageError
from fednas.evolution import strategy_named
from fednas.evolution.genome import Gene, GenePool, Genome
from fednas.evolution.masks import as_mask
from fednas.evolution.strategy import Candidate, Strategy, front
from fednas.records import Array, Record
from fednas.spaces.objectives import objective_named
from fednas.spaces.space import Space
from fednas.study import Study

_CONSULT_SUPERNET_EVERY = 10  # generations


class Generation(Record):
    genes: list[dict[str, Gene]]
    masks: Array  # [candidates, bytes]: a bit for each feature
    measures: Array  # [candidates, 3]: validation loss, multiply-accumulates, columns
    scores: Array  # accuracy, or r2
    objectives: Array  # as told to the strategy
    work: Work  # up to its end
    importance: Array | None = None

    def genomes(self) -> list[Genome]:
        masks = (as_mask(np.flatnonzero(bits)) for bits in np.unpackbits(self.masks, axis=1))
        return list(map(Genome, self.genes, masks))

    def candidates(self) -> list[Candidate]:
        return list(map(Candidate.of, self.genomes(), self.objectives))


class Search(Estimation):
    history: list[Generation] = Field(default_factory=list)
    # For the stages that follow, with their measures as objectives.
    candidates: list[Candidate] = Field(default_factory=list)
    features: list[str] = Field(default_factory=list)  # the names of what masks choose from
    uses: dict[str, int] = Field(default_factory=dict)  # generations with each input on the front
    done: bool = False


def search(
    state: Search, federation: Federation, space: Space, plan: Plan, deadline: Deadline
) -> Rounds:
    if state.done:
        for generation in state.history:  # later stages mutate masks too
            _learn(generation, space)
        return
    study, pool = space.study, replace(space.pool, without=space.study.without)
    strategy = strategy_named(study.strategy)(
        pool, plan.population, np.random.default_rng(study.seed)
    )
    _replay(strategy, state.history, space)
    state.features = space.inputs(replace(pool.smallest(), mask=tuple(range(pool.features))))
    estimator = estimator_for(study)(state, federation, space, plan)
    total, note = generations(study, plan), Note()
    while len(state.history) < total and not (state.history and deadline.passed()):
        genomes, rounds = ask(strategy, pool, plan.population, study), state.work.rounds
        while (estimates := estimator.advance(genomes, len(state.history))) is None:
            yield note
            rounds = state.work.rounds
            if state.history and deadline.passed():
                break
        else:
            note = _record(state, genomes, estimates, space, total)
            strategy.tell(state.history[-1].candidates())
            _learn(state.history[-1], space)
            if state.work.rounds > rounds:  # a generation that is all remembered takes none
                yield note
    if not getattr(strategy, "keeps_best", False):
        state.candidates = best_found(state.history)
    state.done, state.supernet, state.trainees, state.memory = True, None, [], []


def generations(study: Study, plan: Plan) -> int:
    """Unless the study says, there are fewer when each takes many rounds."""
    rounds = estimator_for(study).rounds
    return study.generations or math.ceil(plan.generations / math.sqrt(rounds))


def found(history: Sequence[Generation]) -> list[Candidate]:
    """Every genome of these generations, with its latest objectives."""
    return list({one.genome: one for past in history for one in past.candidates()}.values())


def best_found(history: Sequence[Generation]) -> list[Candidate]:
    """The front of all that was found, with measures in place of objectives."""
    measures = {
        genome: row
        for past in history
        for genome, row in zip(past.genomes(), past.measures, strict=True)
    }
    return [Candidate.of(one.genome, measures[one.genome]) for one in front(found(history))]


def ask(strategy: Strategy, pool: GenePool, population: int, study: Study) -> list[Genome]:
    genomes, most = list(strategy.ask()), 2 * population
    if not 0 < len(genomes) <= most or not all(genome in pool for genome in genomes):
        raise UsageError(
            f"The strategy {study.strategy} must ask for 1 to {most} genomes of the pool, "
            "each within the study's limits. Pass any that it builds through pool.shrink."
        )
    return genomes


def unrepeatable(study: Study) -> UsageError:
    return UsageError(
        f"The strategy {study.strategy} does not repeat its proposals, so the run cannot go on. "
        "It must draw only from the generator that it is given."
    )


def _replay(strategy: Strategy, history: Sequence[Generation], space: Space) -> None:
    for generation in history:
        if list(strategy.ask()) != generation.genomes():
            raise unrepeatable(space.study)
        strategy.tell(generation.candidates())
        _learn(generation, space)


def _learn(generation: Generation, space: Space) -> None:
    if space.pool.guide and generation.importance is not None:
        space.pool.guide.learnt = generation.importance


def _record(
    state: Search, genomes: list[Genome], estimates: list[Estimate], space: Space, total: int
) -> Note:
    scores, costs = [one.scores for one in estimates], list(map(space.cost, genomes))
    masks = np.zeros((len(genomes), max(space.pool.features, 1)), bool)
    for row, genome in zip(masks, genomes, strict=True):
        row[list(genome.mask)] = True
    objective = objective_named(space.study.objective)
    generation = Generation(
        genes=[genome.genes for genome in genomes],
        masks=np.packbits(masks, axis=1),
        measures=np.array(
            [(one.loss, cost.macs, cost.columns) for one, cost in zip(scores, costs, strict=True)]
        ),
        scores=np.array([one.metrics.get(space.study.usual_metric) for one in scores], float),
        objectives=np.array(list(map(objective, scores, costs)), float).reshape(len(genomes), -1),
        work=state.work.model_copy(),
    )
    if state.supernet and (len(state.history) + 1) % _CONSULT_SUPERNET_EVERY == 0:
        generation.importance = space.importance(state.supernet.average)
    state.history.append(generation)
    state.candidates = list(map(Candidate.of, genomes, generation.measures))
    leaders = front(generation.candidates())
    for name in {name for leader in leaders for name in space.inputs(leader.genome)}:
        state.uses[name] = state.uses.get(name, 0) + 1
    genome = leaders[0].genome
    best = estimates[genomes.index(genome)]
    model = None if best.weights is None else functools.partial(space.model, genome, best.weights)
    return Note(len(state.history) / total, best.scores, len(leaders), model)
