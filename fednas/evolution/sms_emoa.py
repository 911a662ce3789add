"""SMS-EMOA: survival by front, and within a front by the hypervolume that each member adds."""

import functools

from pymoo.algorithms.moo.sms import SMSEMOA, LeastHypervolumeContributionSurvival

from fednas.evolution.genetic import Genetic

# How far the reference point lies beyond the worst, in ranges. At pymoo's 10, the faces of the cube
# outweigh all within it.
_MARGIN = 0.2


class SmsEmoa(Genetic):
    algorithm = functools.partial(SMSEMOA, survival=LeastHypervolumeContributionSurvival(_MARGIN))
