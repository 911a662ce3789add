"""The compressed model takes the winner's place, and result.json says how that came about."""

from typing import Any, Literal

from fednas.compression import inputs
from fednas.compression.size import fits, only_rounded
from fednas.compression.wiring import INPUTS, Wiring
from fednas.coordinator.compression.tolerance import Tolerance
from fednas.coordinator.outcome import Account, Outcome
from fednas.export.graph import to_onnx
from fednas.export.latency import latencies
from fednas.model import TrainedModel
from fednas.study import Study
from fednas.tasks import Detect
from fednas.tasks.scores import Scores

_FEWEST_PARAMETERS = 2500  # with fewer there is under 10 kB to gain


def reason_to_skip(model: TrainedModel, study: Study) -> Literal["off", "small"] | None:
    if not study.compress:
        return "off"
    is_small = model.weights.size + inputs.component_weights(model) < _FEWEST_PARAMETERS
    return "small" if is_small and fits(model, study) else None


def round_privately(outcome: Outcome, study: Study) -> None:
    """The budget is spent on the model itself, so nothing is left to try cuts with."""
    model = outcome.winner.model
    account = Account(reason=reason_to_skip(model, study) or "private")
    round_without_rows(outcome, account, study)


def round_without_rows(outcome: Outcome, account: Account, study: Study) -> None:
    """To 8 bits where that was chosen or is all that privacy allows; else as a limit demands."""
    model = outcome.winner.model
    if account.trial or account.reason == "private" or not fits(model, study):
        eight = only_rounded(model, 8)
        adopt(outcome, account, eight if fits(eight, study) else only_rounded(model, 4), study)
    else:
        outcome.compression = account


def adopt(outcome: Outcome, account: Account, model: TrainedModel, study: Study) -> None:
    """It gets its own calibration or threshold. The original stays on the front, for export."""
    original = outcome.winner
    names, read = original.inputs, inputs.features_read(original.model)
    if (still := inputs.features_read(model)) != read:
        names = [name for feature, name in zip(read, names, strict=True) if feature in still]
    if account.trial and (account.trial.rounds or isinstance(model.task, Detect)):
        task = model.task.tuned(account.trial.validation, study.judged_by)
        model = model.model_copy(update={"task": task})
    changes = {
        "model": model,
        "description": f"{original.description}; {_describe(model, original.model)}",
        "inputs": names,
        "macs": inputs.macs(model),
        "validation": account.trial.validation if account.trial else original.validation,
        "test": None,
    }
    outcome.compression = account.model_copy(update={"original": outcome.chosen})
    outcome.chosen = len(outcome.front)
    outcome.front.append(original.model_copy(update=changes))


def summarise_compression(outcome: Outcome, study: Study) -> dict[str, Any]:
    """For result.json. Latency is timed here, after every choice."""
    account, original, winner = outcome.compression, outcome.uncompressed, outcome.winner
    assert account is not None
    trial = account.trial
    steps: list[tuple[str, TrainedModel, Scores | None, Scores | None]] = [
        ("uncompressed", original.model, account.before or original.validation, original.test)
    ]
    if trial and trial.rounds:
        unrounded = winner.model.model_copy(update={"grids": {}})
        steps.append(("pruned and factorised", unrounded, trial.untrained, None))
    if winner is not original:
        name = "quantised and recovered" if trial and trial.rounds else "quantised"
        steps.append((name, winner.model, trial.validation if trial else None, winner.test))
    files = [to_onnx(model, study) for _, model, _, _ in steps]
    return {
        "compressed": winner is not original,
        "verdict": _verdict(outcome, study, len(files[0]) / len(files[-1])),
        "stages": [
            {"name": name, "validation": _metrics(validation), "test": _metrics(test)}
            | {"bytes": len(file), "macs": inputs.macs(model), "latency_seconds": seconds}
            for (name, model, validation, test), file, seconds in zip(
                steps, files, latencies(files), strict=True
            )
        ],
        "trials": [
            one.model_dump(include={"macs", "rounds", "within_limits", "within_tolerance"})
            | {"bytes": one.file_bytes, "validation": one.validation.metrics}
            | {"genes": one.genome.genes, "chosen": one is trial}
            for one in account.trials
        ],
    }


def _verdict(outcome: Outcome, study: Study, ratio: float) -> str:
    account, tolerance = outcome.compression, Tolerance.of(study)
    assert account is not None
    if account.original is None:
        return "Not compressed: " + {
            "off": "the study says not to.",
            "small": "the network is too small for that to gain much.",
            "time": "the time limit left no room.",
            "tried": f"no smaller model stayed within {tolerance} on validation rows.",
        }[account.reason]  # fmt: skip
    smaller = f"Compressed to {ratio:.1f} times fewer bytes"
    if account.trial is None:
        why = "the privacy budget" if account.reason == "private" else "time"
        return f"{smaller}, not checked on validation rows, to save {why}."
    if account.trial.within_tolerance:
        return f"{smaller}, within {tolerance} on validation rows."
    return f"{smaller} to meet the limit. That was NOT within {tolerance} on validation rows."


def _describe(model: TrainedModel, original: TrainedModel) -> str:
    def widths(one: TrainedModel) -> dict[str, int]:
        groups = Wiring(one.network).widths.items()
        return {name: width for name, width in groups if not name.endswith(".down")}

    now, was = widths(model), widths(original)
    slots, units = now.pop(INPUTS, 0), sum(now.values())
    all_slots, all_units = was.pop(INPUTS, 0), sum(was.values())
    bits = sorted({grid.bits for name, grid in model.grids.items() if name != inputs.COMPONENTS})
    words = [
        f"{slots} of {all_slots} inputs" * (slots < all_slots),
        f"{units} of {all_units} units" * (units < all_units),
        "low rank" * any(".down." in name for name in model.network.shapes()),
        f"{' and '.join(map(str, bits))} bits" * bool(bits),
    ]
    return "compressed to " + ", ".join(filter(None, words))


def _metrics(scores: Scores | None) -> dict[str, float | None] | None:
    return scores.metrics if scores else None
