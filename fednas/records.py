"""Typed values as bytes, for the wire and the disk: JSON beside tensors, and never code."""

from typing import Annotated, Any, Self, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
)

_FIELDS = "fields"
_LARGE = 4096  # values


def _set_aside(array: NDArray[Any], info: SerializationInfo[dict[str, Any]]) -> str:
    for key, held in info.context.items() if array.size > _LARGE else ():
        if held is array:  # such as a teacher that many parts share, which then travels once
            return key
    key = str(len(info.context))
    info.context[key] = np.asarray(array, order="C")
    return key


def _look_up(value: object, info: ValidationInfo[dict[str, Any] | None]) -> NDArray[Any]:
    if isinstance(value, str) and info.context:
        value = info.context.get(value)
    if not isinstance(value, np.ndarray):
        raise ValueError("expected an array")
    return value


Array: TypeAlias = Annotated[NDArray[Any], PlainValidator(_look_up), PlainSerializer(_set_aside)]


class Record(BaseModel):
    """A validated value whose fields may hold arrays, at any depth."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants", defer_build=True)

    def to_bytes(self) -> bytes:
        arrays: dict[str, NDArray[Any]] = {}
        fields = self.model_dump_json(context=arrays).encode()
        return safetensors.numpy.save({**arrays, _FIELDS: np.frombuffer(fields, np.uint8)})

    @classmethod
    def from_bytes(cls, raw: bytes) -> Self:
        """Raises ValueError unless the bytes are a whole record of this type."""
        try:
            arrays = safetensors.numpy.load(raw)
            fields = arrays.pop(_FIELDS).tobytes()
        except (safetensors.SafetensorError, KeyError) as error:
            raise ValueError(f"not a {cls.__name__} record") from error
        return cls.model_validate_json(fields, context=arrays)
