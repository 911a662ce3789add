"""The protocol's values as Flower records: one flat record a message, as each costs a request."""

import dataclasses
from typing import TypeVar

from flwr.app import ConfigRecord, RecordDict

from fednas.privacy.protocol import VERSION, Greeting, Round, Share, Terms
from fednas.privacy.refusal import Code, Refusal

GREET = "greet"
SUM = "sum"

RECORD = "fednas"

Body = TypeVar("Body", Greeting, Round, Share)


def write(terms: Terms, body: Greeting | Round | Share | None = None) -> RecordDict:
    fields = vars(body) if body else {}
    return RecordDict({RECORD: ConfigRecord({"version": VERSION, "study": terms.study, **fields})})


def check(terms: Terms, content: RecordDict) -> ConfigRecord:
    """The record, if it is of this version and study. Raises Refusal."""
    record = content.get(RECORD)
    if not isinstance(record, ConfigRecord):
        raise Refusal(Code.REQUEST)
    if record.get("version") != VERSION:
        raise Refusal(Code.VERSION)
    if record.get("study") != terms.study:
        raise Refusal(Code.STUDY)
    return record


def read(terms: Terms, content: RecordDict, kind: type[Body]) -> Body:
    record = check(terms, content)
    values = {}
    for field in dataclasses.fields(kind):
        value = values[field.name] = record.get(field.name)
        if type(value) is not field.type or (type(value) is int and not 0 <= value < 2**62):
            raise Refusal(Code.REQUEST)
    return kind(**values)  # type: ignore[arg-type]
