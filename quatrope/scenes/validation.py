"""The types of a record's fields. pydantic checks them, and a fault becomes an `InputError` that names the field.

The text that ends each annotation completes the message "<field> must be ...".
"""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema, StrictStr, TypeAdapter, ValidationError
from pydantic_core import core_schema

from ..utils.errors import InputError

MAX_LABEL_CHARACTERS = 200


def _not_bool(value: Any) -> Any:
    """pydantic would take `true` for 1."""
    if type(value) in (bool, np.bool_):
        raise ValueError
    return value


def _as_number(value: Any) -> Any:
    """Python reads the digits of any script, and pydantic only ASCII."""
    return float(value) if isinstance(value, str) else _not_bool(value)


def _as_list(value: Any) -> Any:
    """Lists, arrays and tensors. pydantic would take a set too, in any order."""
    return value if isinstance(value, (list, tuple)) else value.tolist() if hasattr(value, "tolist") else None


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError
    return text


def _tidy_label(text: str) -> str:
    if len(text) > MAX_LABEL_CHARACTERS:
        raise ValueError
    return composed(text.strip())


def composed(text: str) -> str:
    """`text` with each accent joined to its letter. macOS keeps them apart in the names of files."""
    return unicodedata.normalize("NFC", text)


def numbers(length: int | None = None, **bounds: Any) -> GetPydanticSchema:
    """The annotation of a `Vector` of finite numbers. `bounds` are pydantic's, such as `ge=0`."""
    # Numbers or their text, but not `true`. As a core schema this makes no call of Python's for each number.
    written = core_schema.union_schema(
        [core_schema.float_schema(strict=True), core_schema.str_schema(strict=True)], mode="left_to_right"
    )
    number = core_schema.chain_schema([written, core_schema.float_schema(allow_inf_nan=False, **bounds)])
    vector = core_schema.tuple_schema([number], variadic_item_index=0, min_length=length or 1, max_length=length)
    return GetPydanticSchema(lambda *_: core_schema.no_info_before_validator_function(_as_list, vector))


Vector = tuple[float, ...]
ObjectId = int | str
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_as_number), "a number"]
Integer = Annotated[int, BeforeValidator(_not_bool), "an integer"]
Id = Annotated[
    Annotated[StrictStr, AfterValidator(_not_blank)] | Integer,
    Field(union_mode="left_to_right"),
    "an integer or a non-empty string",
]
Label = Annotated[StrictStr, AfterValidator(_tidy_label), f"text of at most {MAX_LABEL_CHARACTERS} characters"]


def _fault(errors: ValidationError, annotation: Any, value: Any, name: str) -> InputError:
    """pydantic's first error, in the words of `annotation`, which may be `X | None`."""
    error = errors.errors()[0]
    rule = f"be {get_args(annotation if get_origin(annotation) is Annotated else get_args(annotation)[0])[-1]}"
    if error["type"] == "finite_number":
        rule = "be finite"
    elif error.get("ctx") == {"ge": 0}:
        rule = "not be negative"
    is_whole = error["input"] is value or isinstance(error["input"], list | tuple | None)
    found = f"is {value!r:.40}" if is_whole else f"holds {error['input']!r:.40}"
    return InputError(f"{name} must {rule}, but {found}")


def converter(annotation: Any) -> Callable[[Any, str], Any]:
    """A function from a value, and the name that errors call it by, to the checked value of this type."""
    validator = TypeAdapter(annotation).validator

    def convert(value: Any, name: str) -> Any:
        try:
            return validator.validate_python(value)
        except ValidationError as errors:
            raise _fault(errors, annotation, value, name) from None

    return convert


to_number = converter(Number)
to_label = converter(Label)
_to_id = converter(Id)
_to_numbers = cache(
    lambda length: converter(Annotated[Vector, numbers(length), f"a list of {length or 'some'} numbers"])
)


def to_id(value: Any, name: str = "id") -> ObjectId:
    return _to_id(value, name)


def to_vector(value: Any, name: str, length: int | None = 3) -> Vector:
    return _to_numbers(length)(value, name)


def fields_converter(record_type: type) -> Callable[[Any], None]:
    """A function that converts, in place, each field of a frozen dataclass to the type that it is annotated with."""
    hints = get_type_hints(record_type, include_extras=True)
    # As one tuple, since a call of pydantic's for each field is slower.
    together: Any = GenericAlias(tuple, tuple(hints.values()))
    validator, values_of = TypeAdapter(together).validator, attrgetter(*hints)

    def convert(record: Any) -> None:
        try:
            vars(record).update(zip(hints, validator.validate_python(values_of(record)), strict=True))
        except ValidationError as errors:
            name = list(hints)[int(errors.errors()[0]["loc"][0])]
            raise _fault(errors, hints[name], getattr(record, name), name) from None

    return convert


def to_record(value: Any, kind: str, required: Sequence[str]) -> dict[str, Any]:
    """`value` as a dict with lower-case keys and no nulls, checked to hold the `required` keys."""
    if not isinstance(value, Mapping):
        raise InputError(f"{kind} must be an object with {', '.join(required)}, not {value!r:.40}")
    record = {str(key).strip().lower(): item for key, item in value.items() if item is not None}
    if missing := [key for key in required if key not in record]:
        raise InputError(f"{kind} lacks {', '.join(missing)}")
    return record
