"""How much work an autoencoder's stages get."""

import math
from dataclasses import replace

from fednas.coordinator.autoencoding.components import PASSES
from fednas.coordinator.images.forecast import Outlook
from fednas.coordinator.images.sizing import Size, Sizing
from fednas.coordinator.optimiser import Recipe
from fednas.coordinator.plan import Plan, plan_for_table
from fednas.coordinator.profile import Profile
from fednas.evolution.genome import Gene
from fednas.features.pca import Components
from fednas.spaces.autoencoder.space import FEW_ROWS
from fednas.spaces.space import Cost
from fednas.study import Study

_MOST_VALUES_A_PASS = 4_000_000  # in all the fits of principal components
_IMAGES_A_ROUND = 384
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_PASSES = 300, 1500, 200
_SECONDS_A_TESTED_VALUE = 4e-7
_USUAL_PACE = 0.15  # seconds a round


def plan_for_autoencoder(study: Study, profile: Profile) -> Plan:
    return (_for_images if study.image else _for_table)(study, profile)


def autoencoder_outlook(study: Study, rows: int, sites: int) -> Outlook:
    """For images, at about the favourite network's size."""
    assert study.image is not None
    plan, values = _for_images(study, Profile(rows=rows, sites=sites)), math.prod(study.image.shape)
    typical = Cost(macs=1600 * values, parameters=150_000 + 100 * values, columns=0)
    scored = 2 * plan.generations * plan.population
    return Outlook(plan, typical, plan.longest + plan.generations + PASSES, plan.longest, scored)


def expected_rounds(study: Study, profile: Profile) -> int:
    """For images. Without a time limit, these are the rounds."""
    usual = min(_most_rounds(profile), _USUAL_ROUNDS) * math.sqrt(study.effort)
    return math.ceil(min(usual, (study.time_limit or math.inf) / _USUAL_PACE))


def testing_seconds(study: Study, profile: Profile) -> float:
    """To keep back from a time limit: about what one core takes to test the choice and rivals."""
    assert study.image is not None
    return profile.test_rows * math.prod(study.image.shape) * _SECONDS_A_TESTED_VALUE


def _for_images(study: Study, profile: Profile) -> Plan:
    """Under a time limit the clock ends each stretch of training, so rounds are only capped."""
    rounds = expected_rounds(study, profile)
    most = max(rounds, math.ceil(_most_rounds(profile) * study.effort))
    size = Size(width=0, batch=_batch(profile))
    sizing = Sizing(size=size, rounds=rounds, most_rounds=most if study.time_limit else rounds)
    plan = sizing.plan(study, profile)
    decay = 1.0 if profile.rows < FEW_ROWS else 0.1
    return replace(plan, recipe=plan.recipe.model_copy(update={"decay": decay}))


def _batch(profile: Profile) -> int:
    return min(_IMAGES_A_ROUND, max(profile.rows // 4, 32))


def _most_rounds(profile: Profile) -> float:
    return max(_MOST_PASSES * profile.rows / _batch(profile), _FEWEST_ROUNDS)


def _for_table(study: Study, profile: Profile) -> Plan:
    """The search is short, as shared weights cannot tell kinds and losses apart."""
    plan, root = plan_for_table(study, profile.rows, profile.sites), math.sqrt(study.effort)
    small = profile.rows < FEW_ROWS
    recipe = Recipe(rate=0.01, decay=1.0 if small else 0.1, dropout=0.1 if small else 0.0)
    choices: dict[str, tuple[Gene, ...]] = {name: (value,) for name, value in recipe}
    tuned = {name: plan.training_choices[name] for name in ("rate", "decay", "dropout")}
    return replace(
        plan,
        recipe=recipe,
        training_choices=choices if "tuning" in study.without else choices | tuned,
        generations=study.generations or math.ceil(20 * study.effort),
        heat_work=(6 if study.task == "detect" else 13) * root,
        longest=10 * max(2, round((15 if small else 25) * root)),
    )


def within_reach(plan: Plan, values: int, widest: int) -> Plan:
    """Each fold starts from components of its own, so a wide table affords fewer folds."""
    fits = _MOST_VALUES_A_PASS // (2 * values * Components.tried(values, widest))
    return replace(plan, folds=max(1, min(plan.folds, fits - 1)))
