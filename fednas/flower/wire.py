"""The protocol's values as Flower records: one flat record a message, as each costs a request."""

from typing import Any, TypeVar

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


def check(terms: Terms, content: RecordDict) -> dict[str, Any]:
    """The record's fields, if it is of this version and study. Raises Refusal."""
    record = content.get(RECORD)
    if not isinstance(record, ConfigRecord):
        raise Refusal(Code.REQUEST)
    fields = dict(record.items())
    if fields.pop("version", None) != VERSION:
        raise Refusal(Code.VERSION)
    if fields.pop("study", None) != terms.study:
        raise Refusal(Code.STUDY)
    return fields


def read(terms: Terms, content: RecordDict, kind: type[Body]) -> Body:
    fields = check(terms, content)
    if {name: type(value) for name, value in fields.items()} != kind.__annotations__:
        raise Refusal(Code.REQUEST)
    if not all(0 <= value < 2**62 for value in fields.values() if type(value) is int):
        raise Refusal(Code.REQUEST)
    return kind(**fields)
