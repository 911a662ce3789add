"""Conducts a run: goes through the stages, keeps the checkpoint fresh, and writes the results."""

import json
import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

from fednas.channel import Channel
from fednas.coordinator.federation import Federation, PrivateFederation
from fednas.coordinator.folder import (
    CHECKPOINT,
    EVENTS,
    FRONT,
    LEDGER,
    MODEL,
    REPORT,
    RESULT,
    STUDY,
    RunFolder,
)
from fednas.coordinator.outcome import Finalist
from fednas.coordinator.progress import Deadline, Note
from fednas.coordinator.stages import SHARES, stages
from fednas.coordinator.state import load_state
from fednas.coordinator.summary import summarise_run
from fednas.errors import UsageError
from fednas.export.graph import to_onnx
from fednas.privacy.ledger import Ledger
from fednas.report import finished_page
from fednas.study import Study
from fednas.study.engine_options import EngineOptions
from fednas.study.roster import Roster

Event = dict[str, Any]
Observer = Callable[[Event], None]
Extras = Callable[[Finalist, Deadline], dict[str, Any]]

# Where a run takes place, and how long it may take, can change between its sittings.
_MAY_CHANGE = {
    *Roster.model_fields,
    "data",
    "test",
    "device",
    "batch_memory",
    *EngineOptions.model_fields,
    "time_limit",
}
_MOST_AT_RISK = 1.7  # seconds of work that a crash at the end of the next round would lose
_CLOSING = 1.5  # seconds kept back from a time limit to write files and exit
_CLOSING_ROUNDS = 5  # and the rounds that must follow it: the last check, the test, the delivery


def conduct(
    folder: RunFolder,
    channel: Channel,
    *,
    observe: Observer | None = None,
    started: float | None = None,
    extras: Extras = lambda winner, deadline: {},
) -> None:
    """Run the folder's study to its end, from its checkpoint if it has one.

    `started` is when the command began, on the monotonic clock. `extras` adds to result.json.
    """
    with folder.locked():
        if not folder.finished:
            _Conductor(folder, channel, observe, started or time.monotonic()).run(extras)


class _Conductor:
    def __init__(
        self, folder: RunFolder, channel: Channel, observe: Observer | None, started: float
    ) -> None:
        self.folder, self.observe = folder, observe
        self.study: Study = folder.study()
        self.state = load_state(folder)
        self._pin_settings()
        self.federation = Federation(channel, self.state.rounds)
        if budget := self.study.budget():
            ledger = Ledger(folder.path / LEDGER, budget=budget)
            self.federation = PrivateFederation(channel, self.state.rounds, ledger)
        self.recent = deque([0.0], maxlen=5)  # the latest rounds' seconds
        self.deadline = Deadline(
            started + (self.study.time_limit or math.inf) - _CLOSING,
            reserve=lambda: _CLOSING_ROUNDS * statistics.median(self.recent),
        )
        self.origin = started - self.state.seconds
        self.saved_at = self.last_round_at = time.monotonic()
        self.unsaved: list[Event] = []
        self.best = Note()

    def run(self, extras: Extras) -> None:
        # Events are written before their checkpoint: a crash leaves too many, never too few.
        self.folder.write(EVENTS, _lines(self.folder.events()[: self.state.rounds]))
        for stage, rounds in stages(self.state, self.federation, self.study, self.deadline):
            for note in rounds:
                self.best = note if note.model else self.best
                self._log(stage, note)
                at_risk = time.monotonic() - self.saved_at + self.unsaved[-1]["seconds"]
                # Test rows are scored once, even if the run is then cut short.
                if at_risk > _MOST_AT_RISK or stage == "test":
                    self._save()
        outcome = self.state.finish.outcome
        assert outcome is not None
        model = to_onnx(outcome.winner.model, self.study)
        self.folder.write(MODEL, model)
        self.folder.write(FRONT, outcome.to_bytes())
        more, events = extras(outcome.uncompressed, self.deadline), self.folder.events()
        self.state.seconds = time.monotonic() - self.origin
        result = summarise_run(self.state, self.study, events, len(model)) | more
        try:
            self.folder.write(REPORT, finished_page(self.study, result, outcome, events))
        finally:  # this file marks the run as finished, which must not hang on a picture
            self.folder.write(RESULT, json.dumps(result, indent=1, allow_nan=False).encode())

    def _pin_settings(self) -> None:
        settings = self.study.model_dump(mode="json", exclude=_MAY_CHANGE, exclude_defaults=True)
        now = {name: sha256(json.dumps(one).encode()).hexdigest() for name, one in settings.items()}
        if self.state.settings and (changed := now.items() ^ self.state.settings.items()):
            raise UsageError(
                f"The setting {min(changed)[0]} in {self.folder.path / STUDY} has changed since "
                "the run began. Put it back, or start a new run."
            )
        self.state.settings = now

    def _log(self, stage: str, note: Note) -> None:
        now, total, best = time.monotonic(), self.federation.last, self.best.best
        assert total is not None
        metric = self.study.judged_by
        before = list(SHARES.values())[: list(SHARES).index(stage)]
        event = {
            "round": self.federation.rounds,
            "stage": stage,
            "done": round(sum(before) + SHARES[stage] * min(note.done, 1), 4),
            "elapsed": round(now - self.origin, 3),
            "seconds": round(now - self.last_round_at, 5),
            "sites": total.sites,
            "bytes_down": total.bytes_down,
            "bytes_up": total.bytes_up,
            "loss": best.loss if best and best.rows else None,
            "metric": metric,
            "score": best.metrics.get(metric) if best else None,
            "front": self.best.front,
        }
        self.recent.append(now - self.last_round_at)
        self.last_round_at = now
        self.unsaved.append(event)
        if self.observe:
            self.observe(event)

    def _save(self) -> None:
        self.state.rounds, self.state.seconds = (
            self.federation.rounds,
            time.monotonic() - self.origin,
        )
        self.saved_at = time.monotonic()
        self.folder.write(EVENTS, _lines(self.unsaved), append=True)
        self.folder.write(CHECKPOINT, self.state.to_bytes())
        self.unsaved = []
        if self.best.model:
            self.folder.write(MODEL, to_onnx(self.best.model(), self.study))


def _lines(events: Iterable[Event]) -> bytes:
    return "".join(json.dumps(event) + "\n" for event in events).encode()
