"""A model's size as the user's limits count it, and what rounding alone can do about it."""

from fednas.compression import inputs
from fednas.compression.cuts import Cuts
from fednas.compression.shrinker import Shrinker, rounded
from fednas.export.graph import to_onnx
from fednas.model import TrainedModel
from fednas.study import Study
from fednas.tasks import Classify

_BYTES_A_COLUMN = 32  # at least, to name an input and list it


def file_bytes(model: TrainedModel, study: Study) -> int:
    return len(to_onnx(model, study))


def fits(model: TrainedModel, study: Study) -> bool:
    if study.max_macs and inputs.macs(model) > study.max_macs:
        return False
    return not study.max_bytes or file_bytes(model, study) <= study.max_bytes


def only_rounded(model: TrainedModel, bits: int) -> TrainedModel:
    """This needs no rows."""
    genome = Cuts.of(model.network).uniform(bits=bits)
    return rounded(Shrinker(inputs.with_rounded_preparation(model), {}).cut(genome))


def fewest_bits(study: Study) -> int:
    """Rounding to 4 bits calls for training, and a private run has no budget left for that."""
    return 32 if not study.compress else 4 if study.epsilon is None else 8


def assured_bytes(model: TrainedModel, study: Study) -> int:
    """The size that a network can be brought to without pruning, whatever its weights become."""
    if isinstance(model.task, Classify):
        tuned = model.task.model_copy(update={"offsets": (0.0,) * model.task.outputs})
        model = model.model_copy(update={"task": tuned})
    forms = [model, only_rounded(model, fewest_bits(study))] if study.compress else [model]
    return min(file_bytes(form, study) for form in forms)


def will_fit(model: TrainedModel, study: Study) -> bool:
    """Whether the search may choose this network under --max-bytes."""
    assert study.max_bytes is not None
    least = model.weights.size * fewest_bits(study) / 8 + _BYTES_A_COLUMN * len(model.columns)
    return least <= study.max_bytes and assured_bytes(model, study) <= study.max_bytes
