"""A detector learns from the core of a table: the rows nearest its centre.

Anomalies that lie together would otherwise pull the centre towards them, and earn a component that
rebuilds them well.
"""

import numpy as np

from fednas.coordinator.autoencoding.components import linear_network, moments, sampled
from fednas.coordinator.autoencoding.subjects import of_table
from fednas.coordinator.federation import Federation
from fednas.coordinator.profile import Profile
from fednas.requests.learning import Score
from fednas.requests.part import Split
from fednas.spaces.autoencoder import Subject
from fednas.study import Study
from fednas.tasks import Reconstruct, log_scale

ROUNDS = 5  # that bound the core and move the centre to its mean, in turns

_CORE = 0.75  # of the rows


def narrowed(subject: Subject, federation: Federation, study: Study, profile: Profile) -> Subject:
    """One of the rounds."""
    if subject.task.radius is None:
        # The spread is set against the first fit of components, so it takes the same rows.
        return _bounded(subject, federation, sampled(Split.without(0), profile.rows))
    assert subject.features is not None and profile.numbers is not None
    numeric, probes = profile.numbers.terms.columns, np.zeros((1, subject.task.outputs, 1))
    ((means,), _) = moments(federation, subject, probes, [Split()], profile.rows)
    scaled = subject.features.scaled.only(numeric)
    shift = means[: len(numeric)] * scaled.scale * profile.numbers.varies
    return of_table(study, profile, scaled.model_copy(update={"centre": scaled.centre + shift}))


def _bounded(subject: Subject, federation: Federation, split: Split) -> Subject:
    """A network of zeros rebuilds every row as the centre."""
    network, task = linear_network(subject, 1), subject.task
    part = Score(
        network=network,
        weights=np.zeros((1, network.parameters()), np.float32),
        splits=(split,),
        task=Reconstruct(reader=task.reader, outputs=task.outputs, emphasis=task.emphasis),
    )
    (scores,) = federation.sum([part], subject.features)
    shares = np.array(scores.tables["row_errors"]) / scores.rows
    bins = np.searchsorted(shares.cumsum(), _CORE) + 1
    edges = log_scale.EDGES[: bins + 1]
    found = {
        "task": task.model_copy(update={"radius": float(edges[-1])}),
        "share": shares[:bins].sum(),
        "spread": np.average((edges[:-1] + edges[1:]) / 2, weights=shares[:bins]),
    }
    return subject.model_copy(update=found)
