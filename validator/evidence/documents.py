"""Reading and writing this layer's JSON documents, and holding them to their schemas."""

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

PORT = "t4node"
DATA = Path(__file__).parent / "data"
SCHEMAS = Path(__file__).parent / "schemas"
MAX_BYTES = 64 << 20  # a week at the tip takes a third of this, and a block in hex an eighth
MAX_MESSAGE = 200

Document = dict[str, Any]


class BadDocument(Exception):
    """A file that cannot be used. The message names it, and the cause."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadDocument(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise BadDocument(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    return data


def parse_document(data: bytes, name: object) -> Document:
    try:
        document = json.loads(data.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except UnicodeDecodeError:
        raise BadDocument(f"{name} is not UTF-8 text") from None
    except ValueError as error:
        raise BadDocument(f"{name} is not JSON: {error}") from None
    except RecursionError:
        raise BadDocument(f"{name} is nested too deeply") from None
    if not isinstance(document, dict):
        raise BadDocument(f"{name} is not a JSON object")
    return document


def read_document(path: Path, schema: str) -> Document:
    document = parse_document(read_bytes(path), path)
    if problems := schema_problems(document, schema):
        raise BadDocument(f"{path}: {problems[0]}")
    return document


def schema_problems(document: object, schema: str) -> list[str]:
    from jsonschema.exceptions import best_match

    problems = []
    # A field that is wrong also counts as unevaluated, which would hide the cause.
    errors = sorted(
        _validator(schema).iter_errors(document), key=lambda e: e.validator == "unevaluatedProperties"
    )
    for error in errors:
        cause = best_match([error])
        message = (
            cause.message if len(cause.message) <= MAX_MESSAGE else "... " + cause.message[-MAX_MESSAGE:]
        )
        problems.append(f"{cause.json_path[2:]}: {message}" if cause.absolute_path else message)
    return problems


@cache
def _validator(schema: str) -> "Draft202012Validator":
    from jsonschema import Draft202012Validator  # slow to load, and the node writes documents without it
    from referencing import Registry

    schemas = {path.name: json.loads(path.read_bytes()) for path in SCHEMAS.glob("*.json")}
    registry = Registry().with_contents(schemas.items())  # it knows these files, and fetches no others
    return Draft202012Validator(schemas[f"{schema}.json"], registry=registry)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")
