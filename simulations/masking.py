"""Masking and unmasking one vector from every site, beside Flower's SecAgg+ functions.

    python simulations/masking.py [--sites 10] [--values 1000000]

Both sides do the work of all sites and of the coordinator on one core, with keys already agreed:
from floats to the bytes that are sent, and from those to their sum. SecAgg+ masks 32 bits a value,
as fednas does for gradients; its statistics and private answers take 64.
"""

import argparse
import functools
import itertools
import os
import time

import numpy as np

from fednas.privacy.fixed_point import Layout
from fednas.privacy.masking import Pair, Tally, mask

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

from flwr.common import bytes_to_ndarray, ndarray_to_bytes
from flwr.common.secure_aggregation import ndarrays_arithmetic as arithmetic
from flwr.common.secure_aggregation.quantization import dequantize, quantize
from flwr.common.secure_aggregation.secaggplus_utils import pseudo_rand_gen

CLIP, LEVELS, MODULUS = 8.0, 2**22, 2**32  # SecAggPlusWorkflow's defaults


def with_fednas(vectors, secrets, *, coarse):
    sites, size = vectors.shape
    tally, digest = Tally(Layout(size, sites, size if coarse else 0)), os.urandom(32)
    for site, vector in enumerate(vectors):
        pairs = [Pair(secret, adds=site < peer) for peer, secret in secrets[site].items()]
        tally.add(mask(vector, tally.layout, pairs, digest))
    return tally.open()


def with_secaggplus(vectors, secrets):
    """The steps of `secaggplus_mod` and `SecAggPlusWorkflow`, less weighting and secret sharing."""
    shape, total = [vectors.shape[1:]], [np.zeros(vectors.shape[1], np.int64)]
    seeds = [os.urandom(32) for _ in vectors]
    for site, vector in enumerate(vectors):
        words = quantize([vector], CLIP, LEVELS)
        words = arithmetic.parameters_addition(words, pseudo_rand_gen(seeds[site], MODULUS, shape))
        for peer, secret in secrets[site].items():
            apply = (
                arithmetic.parameters_addition if site > peer else arithmetic.parameters_subtraction
            )
            words = apply(words, pseudo_rand_gen(secret[:32], MODULUS, shape))
        sent = ndarray_to_bytes(arithmetic.parameters_mod(words, MODULUS)[0])
        total = arithmetic.parameters_addition(total, [bytes_to_ndarray(sent)])
    for seed in seeds:
        total = arithmetic.parameters_subtraction(total, pseudo_rand_gen(seed, MODULUS, shape))
    total = dequantize(arithmetic.parameters_mod(total, MODULUS), CLIP, LEVELS)
    return total[0] - (len(vectors) - 1) * CLIP


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, default=10)
    parser.add_argument("--values", type=int, default=1_000_000)
    options = parser.parse_args()
    vectors = np.random.default_rng(0).standard_normal((options.sites, options.values), np.float32)
    secrets = [{} for _ in vectors]
    for one, other in itertools.combinations(range(options.sites), 2):
        secrets[one][other] = secrets[other][one] = os.urandom(Pair.SECRET_BYTES)
    exact = vectors.sum(0, dtype=np.float64)
    methods = {
        "SecAgg+": with_secaggplus,
        "fednas, 32 bits": functools.partial(with_fednas, coarse=True),
        "fednas, 64 bits": functools.partial(with_fednas, coarse=False),
    }
    seconds, errors = {name: [] for name in methods}, {}
    for _ in range(7):
        for name, method in methods.items():
            start = time.process_time()
            total = method(vectors, secrets)
            seconds[name].append(time.process_time() - start)
            errors[name] = np.abs(total - exact).max()
    for name, times in seconds.items():
        ratio = np.median(seconds["SecAgg+"]) / np.median(times)
        print(f"{name:16} {np.median(times):.3f} s, {ratio:.1f}x, largest error {errors[name]:.1e}")


if __name__ == "__main__":
    main()
