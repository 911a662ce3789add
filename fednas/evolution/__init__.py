"""Search strategies behind ask and tell. They know nothing of networks or sites."""

import functools

from pymoo.core.algorithm import Algorithm

from fednas import plugins
from fednas.errors import UsageError
from fednas.evolution.ageing import Ageing
from fednas.evolution.coevolution import Coevolution
from fednas.evolution.continuous import Continuous
from fednas.evolution.de import differential_evolution
from fednas.evolution.ga import Ga
from fednas.evolution.genome import GenePool, Genome
from fednas.evolution.growth import Growth
from fednas.evolution.nsga2 import Nsga2
from fednas.evolution.policy_gradient import PolicyGradient
from fednas.evolution.pso import particle_swarm
from fednas.evolution.random_search import RandomSearch
from fednas.evolution.sms_emoa import SmsEmoa
from fednas.evolution.strategy import Candidate, Strategy, StrategyFactory
from fednas.evolution.surrogate import Surrogate
from fednas.study.research_options import DEFAULT_STRATEGY

__all__ = ["STRATEGIES", "Candidate", "GenePool", "Genome", "Strategy", "strategy_named"]

STRATEGIES: dict[str, StrategyFactory] = {
    "nsga2": Nsga2,
    "sms-emoa": SmsEmoa,
    "ga": Ga,
    "de": differential_evolution,
    "pso": particle_swarm,
    "ageing": Ageing,
    "coevolution": Coevolution,
    "growth": Growth,
    "surrogate": Surrogate,
    "policy-gradient": PolicyGradient,
    "random": RandomSearch,
}


def strategy_named(name: str | None) -> StrategyFactory:
    found = plugins.find("strategy", name or DEFAULT_STRATEGY, STRATEGIES)
    if isinstance(found, Algorithm):
        return functools.partial(Continuous, found)
    if not callable(found) or (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UsageError(
            f"{name} is not a strategy. Give a class that is called with (pool, population, rng) "
            "and has ask and tell, or a pymoo algorithm object such as NSGA2(pop_size=12)."
        )
    return found
