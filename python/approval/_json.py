"""A value as JSON that says all of it, and that is the same for equal values."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Context, Decimal
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter

ANY = TypeAdapter[Any](Any)
# The gate refuses a number that readers of JSON would round.
LARGEST_EXACT = 2**53


def show(adapter: TypeAdapter[Any], value: Any) -> tuple[Any, Any]:
    """Its exact JSON, and the JSON for the gate. A `TypeError` or `ValueError` says why it has none."""
    with suppress(TypeError, ValueError):
        return dump_whole(adapter, value)
    # Python holds no caller to a hint: 0 stands for a Decimal, and a tuple for a list.
    require_whole(value)
    with suppress(TypeError, ValueError):
        if (typed := adapter.validate_python(value)) == value:
            return dump_whole(adapter, typed)
    return dump(ANY, value)


def require_whole(value: Any) -> None:
    """Goes by the value's own type. No message quotes the value, which may be a secret."""
    if type(value) in (dict, list, tuple, set, frozenset):
        for part in value.items() if isinstance(value, dict) else value:
            require_whole(part)
        if isinstance(value, dict) and len(ANY.dump_python(value, mode="json")) != len(value):
            raise ValueError("two of its keys are the same in JSON")
        return
    try:
        dump_whole(TypeAdapter(type(value)), value)
    except (PydanticUserError, TypeError, ValueError) as error:
        if isinstance(value, float | Decimal):
            raise TypeError("NaN and infinity are not numbers in JSON") from error
        if isinstance(value, str | bytes):
            raise TypeError("it is not UTF-8 text; encode it, as base64 for example") from error
        if isinstance(value, BaseModel):
            require_whole(vars(value))
        raise TypeError(f"JSON would mask or leave out some of this {type(value).__name__}") from error


def dump_whole(adapter: TypeAdapter[Any], value: Any) -> tuple[Any, Any]:
    exact, shown = dump(adapter, value)
    # Otherwise a yes to what is shown would also be a yes to what is not, such as a secret or a hidden field.
    if load(adapter, exact) != value:
        raise ValueError("it does not come back from JSON as it was")
    return exact, shown


def dump(adapter: TypeAdapter[Any], value: Any) -> tuple[Any, Any]:
    native = adapter.dump_python(value, by_alias=False, round_trip=True, warnings="error")
    data = adapter.dump_python(value, mode="json", by_alias=False, round_trip=True, warnings="error")
    return tidy(data, native)


def load(adapter: TypeAdapter[Any], data: Any) -> Any:
    return adapter.validate_json(json.dumps(data, allow_nan=False), by_alias=False, by_name=True)


def tidy(data: Any, native: Any) -> tuple[Any, Any]:
    """`data` with its sets in order, and then also with one spelling for each value, so that a replay is recognised."""
    if isinstance(data, dict):
        inner = native.values() if isinstance(native, dict) else data.values()
        members = {name: tidy(data[name], part) for name, part in zip(data, inner, strict=True)}
        return {name: it[0] for name, it in members.items()}, {name: it[1] for name, it in members.items()}
    if isinstance(data, list):
        if isinstance(native, set | frozenset):
            by_text = {ANY.dump_python(it, mode="json"): it for it in native if isinstance(it, Decimal | datetime)}
            items = [tidy(it, by_text.get(it) if isinstance(it, str) else it) for it in data]
            items.sort(key=lambda item: json.dumps(item[1]))
        else:
            items = [
                tidy(*pair) for pair in zip(data, native if isinstance(native, list | tuple) else data, strict=True)
            ]
        return [it[0] for it in items], [it[1] for it in items]
    if isinstance(data, int) and abs(data) > LARGEST_EXACT:
        return data, str(data)
    if isinstance(native, Decimal) and isinstance(data, str) and abs(native.adjusted()) < 100:
        return data, f"{native.normalize(Context(prec=len(data))):f}"
    if isinstance(native, datetime) and isinstance(data, str) and native.utcoffset():
        with suppress(OverflowError):
            return data, ANY.dump_python(native.astimezone(UTC), mode="json")
    return data, data
