"""What model.onnx says about itself: its inputs, their form, and the meaning of its outputs."""

import json
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer

from fednas.study.schema import Schema

METADATA_KEY = "fednas"
IMAGE_INPUT = "image"
_FORMS = {
    IMAGE_INPUT: "uint8 [N,channels,height,width]; upright, grey or RGB, resized bilinearly",
    "number": "float64 [N,1]; NaN if missing",
    "date": "float64 [N,1], days since 1970-01-01 00:00 UTC; NaN if missing",
    "category": "string [N,1], spelled as listed; empty if missing; any other is unseen",
}


class ModelCard(Schema):
    """The schema of a model's own inputs, with the settings that read its training files."""

    format: Literal[1] = 1
    positive: int | None = None  # of two classes, the index of the one that metrics are about
    forms: dict[str, str]  # of each kind of input, for those who run the model without fednas

    @classmethod
    def for_model(cls, study: Schema, features: Sequence[str], positive: int | None = None) -> Self:
        """The card of a model that takes images, or the columns `features` of a resolved study."""
        by_name = {column.name: column for column in study.columns}
        columns = [by_name[name] for name in features]
        kinds = [IMAGE_INPUT] if study.image else [column.kind for column in columns]
        forms = {kind: _FORMS[kind] for kind in kinds}
        lasting = Schema.model_fields.keys() - {"sheet", "categorical"}
        shared = {name: getattr(study, name) for name in lasting}
        return cls.model_validate(
            shared | {"columns": columns, "forms": forms, "positive": positive}
        )

    @classmethod
    def parse(cls, text: str, inputs: Sequence[str]) -> Self:
        """An input of the graph that the text does not list is a number."""
        fields = json.loads(text)
        if "image" not in fields:
            listed = {column["name"]: column for column in fields.get("columns", [])}
            fields["columns"] = [listed.get(one, {"name": one, "kind": "number"}) for one in inputs]
        return cls.model_validate(fields)

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Once its weights are compressed, much of a wide table's file is the list of columns."""
        fields, whole = type(self).model_fields, serialize(self)
        whole["columns"] = [one for one in whole["columns"] if one["kind"] != "number"]
        return {
            name: value
            for name, value in whole.items()
            if name == "format" or getattr(self, name) != fields[name].default
        }
