"""How the target differs from one simulated site to the next."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fednas.rows import TEST, SiteRows
from fednas.study import Study

_MOST_SITES = 20
_BANDS = 5


def spread_by_size(sites: Sequence[SiteRows], count: int) -> list[SiteRows]:
    """Sites with rows to learn from, evenly spaced from the largest to the smallest."""
    ranked = sorted(filter(learning_rows, sites), key=learning_rows, reverse=True)
    places = np.linspace(0, len(ranked) - 1, min(count, len(ranked)))
    return [ranked[round(place)] for place in places]


def learning_rows(site: SiteRows) -> int:
    return int((site.folds > TEST).sum())


def skew(study: Study, sites: Sequence[SiteRows]) -> dict[str, Any]:
    """Each site's rows by class, or by quantile band of a numeric target."""
    targets = [site.targets[site.folds > TEST] for site in sites]
    labels = list(study.classes)
    if not labels:
        cuts = np.unique(np.quantile(np.concatenate(targets), np.arange(1, _BANDS) / _BANDS))
        targets = [np.searchsorted(cuts, own) for own in targets]
        ends = ["lowest", *(f"{cut:,.0f}" if abs(cut) > 1e3 else f"{cut:.3g}" for cut in cuts)]
        labels = [f"{low} to {high}" for low, high in itertools.pairwise([*ends, "highest"])]
    counts = np.array([np.bincount(own, minlength=len(labels)) for own in targets])
    total = counts.sum()
    if_alike = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / total
    shown = {id(site) for site in spread_by_size(sites, _MOST_SITES)}
    return {
        "labels": labels,
        "all": counts.sum(axis=0).tolist(),
        "sites": [
            {"name": site.name, "rows": own.tolist()}
            for site, own in zip(sites, counts, strict=True)
            if id(site) in shown
        ],
        # The share of rows that would have to change site for all sites to have the same mix.
        "distance": float(np.abs(counts - if_alike).sum() / total / 2),
    }
