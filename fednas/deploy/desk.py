"""A real site's rows at work, and what only its own operator gets to see."""

import json
import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fednas.deploy import agreement
from fednas.deploy.pin import RowsPin
from fednas.deploy.site_folder import SiteFolder
from fednas.export.graph import to_onnx
from fednas.files import write_whole
from fednas.model import TrainedModel
from fednas.site.stack import Stack
from fednas.study import Study
from fednas.tasks.scores import Scores
from fednas.worth import compare_at_site

logger = logging.getLogger(__name__)


class RowsDesk:
    def __init__(self, folder: SiteFolder, study: Study) -> None:
        self._study = folder.localise(study)
        self._results = folder.path / "results" / str(study.name)
        self._rows, findings = folder.rows(study)
        for finding in findings:
            self.warn(finding)
        self._pin = RowsPin(folder.path / "pins" / f"{agreement.lineage(study)}.json", self._rows)
        self._stack = Stack(self._study, [self._rows], operator=self, ledger=folder.ledger(study))

    def answer(self, request: bytes) -> NDArray[np.floating[Any]]:
        self._pin.hold(begins=self._stack.parse(request).round == 0)
        return self._stack.answer(request, 0)

    def needs_everyone(self, request: bytes) -> bool:
        return self._stack.parse(request).needs_everyone()

    def describe(self, request: bytes) -> str:
        return self._stack.parse(request).describe()

    def warn(self, message: str) -> None:
        logger.warning("%s", message)

    def receive(self, model: TrainedModel, own_test: Scores) -> None:
        self._results.mkdir(parents=True, exist_ok=True)
        write_whole(self._results / "model.onnx", to_onnx(model, self._study))
        test = own_test.metrics if own_test.rows else None
        if test:
            shown = [f"{name} {value:.4g}" for name, value in test.items() if value is not None]
            logger.info("On this site's %d test rows: %s.", own_test.rows, ", ".join(shown))
        score = {"format": 1, "test_rows": own_test.rows, "test": test, "alone": self._alone(model)}
        text = json.dumps(score, indent=1)
        write_whole(self._results / "score.json", text.encode(), private=True)
        logger.info("The final model is in %s. The run needs nothing more.", self._results)

    def _alone(self, model: TrainedModel) -> dict[str, Any] | None:
        if self._study.time_limit:  # the coordinator is waiting
            return None
        try:
            found = compare_at_site(self._study, self._rows, model)
        except Exception:  # an extra for the operator must not cost everyone the run
            logger.exception("Could not compare the model with one trained here alone.")
            return None
        if found:
            logger.info("%s", found["verdict"])
        return found
