"""Answers requests for one site, or for many simulated ones in a few batched computations."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fednas.features.table import USUAL, Features
from fednas.model import TrainedModel
from fednas.privacy.ledger import BudgetSpent, Ledger
from fednas.privacy.noise import gaussian
from fednas.privacy.refusal import Code, Refusal
from fednas.requests import AnyPart, Request
from fednas.requests.compression import Survey
from fednas.requests.learning import Deliver, Score, Train
from fednas.requests.part import Split
from fednas.requests.statistics import Census
from fednas.rows import TEST, SiteRows
from fednas.site import policy, statistics
from fednas.site.compression import survey
from fednas.site.device import device_named
from fednas.site.learning import Learning
from fednas.site.store import RowStore
from fednas.study import Study
from fednas.tasks.scores import Scores

_SITES_AT_ONCE = 32  # bounds the memory that answers take, however many sites there are
_FAR_OFF = 1.0  # of the federation's standard deviations


class Operator(Protocol):
    """The person at a deployed site. What they are told does not leave it."""

    def warn(self, message: str) -> None: ...

    def receive(self, model: TrainedModel, own_test: Scores) -> None: ...


class Stack:
    """Under differential privacy every answer is charged and noised here, and nowhere else.

    Simulated sites, which are all asked the same, share one fresh ledger.
    """

    def __init__(
        self,
        study: Study,
        sites: Sequence[SiteRows],
        operator: Operator | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._study, self._operator = study, operator
        budget = study.budget()
        self._ledger = ledger or (budget and Ledger(None, budget=budget))
        self._paid: list[RowStore] = []  # those whose answer to this request is charged, not made
        device = device_named(study.device)
        self._stores = [
            RowStore(sites[start : start + _SITES_AT_ONCE], device, study.seed, study.batch_memory)
            for start in range(0, len(sites), _SITES_AT_ONCE)
        ]
        self._request: tuple[bytes, Request] | None = None
        self._answers: tuple[RowStore, list[NDArray[Any]]] | None = None
        self._compared = False

    def answer(self, request: bytes, site: int) -> NDArray[np.floating[Any]]:
        parsed = self.parse(request)
        store = self._stores[site // _SITES_AT_ONCE]
        if self._answers is None or self._answers[0] is not store:
            self._pay(parsed, store)
            self._answers = store, self._compute(parsed, store)
        return np.concatenate([part[site % _SITES_AT_ONCE] for part in self._answers[1]])

    def parse(self, raw: bytes) -> Request:
        """Raises ValueError for a request that is malformed or outside the site's rules."""
        if self._request is None or self._request[0] != raw:
            request = Request.from_bytes(raw)
            policy.admit(request, self._study)
            self._request, self._answers, self._paid = (raw, request), None, []
        return self._request[1]

    def _pay(self, request: Request, store: RowStore) -> None:
        """A request that is repeated at once gets the same noise; any other pays again."""
        if self._ledger and store not in self._paid:
            try:
                self._ledger.charge(request.charges())
            except BudgetSpent as error:
                raise Refusal(Code.SPENT) from error
            self._paid = list(self._stores)
        self._paid = [other for other in self._paid if other is not store]

    def _compute(self, request: Request, store: RowStore) -> list[NDArray[Any]]:
        learning = None
        if any(isinstance(part, Train | Score | Deliver) for part in request.parts):
            seed = (self._study.seed, request.round, request.attempt)
            learning = Learning(store, request.features, seed)
        if self._operator and request.features and not self._compared:
            with self._unseen(self._operator):
                self._compare(request.features, store, self._operator)
        answers = (self._answer_part(part, request, store, learning) for part in request.parts)
        return list(map(_noised, request.parts, answers))

    def _answer_part(
        self, part: AnyPart, request: Request, store: RowStore, learning: Learning | None
    ) -> Tensor:
        if isinstance(part, Survey):
            compute = functools.partial(survey, part, store, request.features)
            return store.room.fit(compute, part.network)
        choose = store.sampler.sample if part.noise else store.sampler.members
        if isinstance(part, Census):
            counted = zip(store.sites, *map(choose, part.releases()), strict=True)
            return torch.stack([statistics.census(part, *rows) for rows in counted])
        if not isinstance(part, Train | Score | Deliver):
            if part.noise:  # so that a faulty request fails whatever was drawn
                statistics.add_up(part, store.sites[0], np.zeros(1, np.int64))
            chosen = zip(store.sites, choose(part.split), strict=True)
            return torch.stack([statistics.add_up(part, site, rows) for site, rows in chosen])
        assert learning is not None
        if isinstance(part, Train):
            return learning.train(part)
        if isinstance(part, Score):
            return learning.score(part)
        if self._operator:
            with self._unseen(self._operator):
                own_test = Score.of(part.model, Split(folds=(TEST,)))
                sums = learning.score(own_test)[0].numpy()
                self._operator.receive(part.model, own_test.read(sums))
        return torch.ones(len(store.sites), 1)

    @contextlib.contextmanager
    def _unseen(self, operator: Operator) -> Iterator[None]:
        """Exact work for the operator. Under privacy, not even its failure may show outside."""
        try:
            yield
        except Exception as error:
            if not self._ledger:
                raise
            operator.warn(f"Could not work out or store this site's own results: {error!r}")

    def _compare(self, features: Features, store: RowStore, operator: Operator) -> None:
        """Tell the operator of columns that look like another unit, or a code for missing."""
        self._compared = True
        columns = self._study.columns
        means = store.inputs(features)[:, : len(columns)].clamp(-USUAL, USUAL).mean(0).tolist()
        for column, mean in zip(columns, means, strict=True):
            if column.kind != "category" and abs(mean) > _FAR_OFF:
                operator.warn(
                    f"Column {column.name!r} lies {abs(mean):.1f} standard deviations "
                    f"{'above' if mean > 0 else 'below'} the federation's mean here. "
                    "Check its unit, and how missing values are written."
                )


def _noised(part: AnyPart, answers: Tensor) -> NDArray[Any]:
    exact = answers.cpu().numpy()
    if part.noise is None:
        return exact
    return exact + part.deviation() * gaussian(exact.size).reshape(exact.shape)
