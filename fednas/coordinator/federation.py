"""The one call through which anything leaves a site."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fednas.channel import Channel, GroupChannel, Total
from fednas.coordinator.subnets import Update
from fednas.features.table import Features
from fednas.privacy.ledger import BudgetSpent, Ledger
from fednas.privacy.refusal import Code, RoundAbandoned, SiteRefused
from fednas.requests import Request
from fednas.requests.learning import Score, Train
from fednas.requests.part import Part, Result, Sums
from fednas.tasks.scores import Scores


class Federation:
    def __init__(self, channel: Channel, rounds: int = 0) -> None:
        self._channel = channel
        self.groups = channel.groups if isinstance(channel, GroupChannel) else 1
        self.rounds = rounds
        self.last: Total | None = None

    def sum(self, parts: Sequence[Part[Result]], features: Features | None = None) -> list[Result]:
        """One round: each part's answers, added up over the sites."""
        sums = self._round(parts, [range(len(parts))], features)
        return [part.read(piece) for part, piece in zip(parts, sums, strict=True)]

    def train_subnets(
        self, training: Sequence[Train], scoring: Sequence[Score], features: Features | None
    ) -> tuple[list[Update], list[Scores]]:
        """One round. All sites score; the subnets are dealt to their groups, if they have any."""
        parts, groups = [*training, *scoring], self.groups
        hands = [list(range(len(training), len(parts))) for _ in range(groups)]
        for turn in range(max(groups, len(training))):
            hands[(turn + self.rounds) % groups].append(turn % len(training))
        sums = self._round(parts, list(map(sorted, hands)), features)
        updates = [
            Update(part.read(piece)[0], float(piece[-1]))
            for part, piece in zip(training, sums, strict=False)
        ]
        scores = zip(scoring, sums[len(training) :], strict=True)
        return updates, [part.read(piece) for part, piece in scores]

    def _round(
        self, parts: Sequence[Part[Any]], hands: Sequence[Sequence[int]], features: Features | None
    ) -> list[Sums]:
        """Each part's sum over the groups that have it in their hand. One hand is for all sites."""
        fields: dict[str, Any] = {"round": self.rounds, "features": features}
        for attempt in itertools.count():
            held = ({"parts": [parts[at] for at in hand]} for hand in hands)
            requests = [Request(attempt=attempt, **fields | one) for one in held]
            # Sites will not answer the same request in other company.
            with contextlib.suppress(RoundAbandoned):
                if totals := self._ask_each(requests):
                    break
                hands = [range(len(parts))]  # no group is whole
        self.rounds += 1
        self.last = replace(
            max(totals.values(), key=lambda total: total.bytes_up),
            sites=sum(total.sites for total in totals.values()),
        )
        sizes = [part.size() for part in parts]
        sums: dict[int, Sums] = {}
        for group, total in totals.items():
            pieces = np.split(total.values, np.cumsum([sizes[at] for at in hands[group]])[:-1])
            for at, piece in zip(hands[group], pieces, strict=True):
                sums[at] = sums[at] + piece if at in sums else piece
        return [sums[at] if at in sums else np.zeros(size) for at, size in enumerate(sizes)]

    def _ask_each(self, requests: Sequence[Request]) -> dict[int, Total]:
        if len(requests) == 1:
            return {0: self._ask(requests[0])}
        assert isinstance(self._channel, GroupChannel)
        return self._channel.sum_groups(
            [(one.to_bytes(), one.size(), _coarse(one)) for one in requests]
        )

    def _ask(self, request: Request) -> Total:
        everyone = request.needs_everyone()
        return self._channel.sum(
            request.to_bytes(), request.size(), everyone=everyone, coarse=_coarse(request)
        )


def _coarse(request: Request) -> int:
    """How many values of the answer, from the first on, are exact gradients."""
    leading = itertools.takewhile(
        lambda one: isinstance(one, Train) and not one.noise, request.parts
    )
    return sum(part.size() for part in leading)


class PrivateFederation(Federation):
    """Asks for the noise that makes each round cost `price`, so a stage need know of nothing else.

    Its ledger counts every request before it is sent, and so outlasts a crash or a retry. Sites do
    not trust it: each keeps its own.
    """

    def __init__(self, channel: Channel, rounds: int, ledger: Ledger) -> None:
        super().__init__(channel, rounds)
        self.ledger = ledger
        self.price = 0.0  # as a share of the budget, for the fold that the round reads most
        self.deviations: list[float] = []  # of the noise on the last round's sums, for each part

    def sum(self, parts: Sequence[Part[Result]], features: Features | None = None) -> list[Result]:
        """Raises BudgetSpent, if the study or any site can afford no more."""
        reads = Counter(fold for part in parts for one in part.releases() for fold in one.folds)
        priced = [self._with_noise(part, reads) for part in parts]
        results = super().sum(priced, features)
        assert self.last is not None
        root = math.sqrt(self.last.sites)
        self.deviations = [root * part.deviation() for part in priced if part.noise]
        return results

    def train_subnets(
        self, training: Sequence[Train], scoring: Sequence[Score], features: Features | None
    ) -> tuple[list[Update], list[Scores]]:
        """All sites train them all, as a group's smaller sum would hold more noise."""
        answers: list[Any] = self.sum([*training, *scoring], features)
        count = len(training)
        return [Update(gradient[0], 1.0) for gradient in answers[:count]], answers[count:]

    def _with_noise(self, part: Part[Result], reads: Counter[int]) -> Part[Result]:
        if not (splits := part.releases()):
            return part
        if self.price < 1e-6:
            raise BudgetSpent("The privacy budget is spent.")
        share = self.price / max(reads[fold] for split in splits for fold in split.folds)
        noise = self.ledger.budget.noise(share, max(split.share for split in splits))
        return part.model_copy(update={"noise": noise})

    def _ask(self, request: Request) -> Total:
        self.ledger.charge(request.charges())
        try:
            return super()._ask(request)
        except SiteRefused as refusal:
            if refusal.code is Code.SPENT:
                raise BudgetSpent(str(refusal)) from None
            raise
