"""A function's arguments as the JSON that an approver reads, and an edit of that JSON as arguments again."""

import inspect
import json
from collections.abc import Callable, Collection
from copy import deepcopy
from inspect import Parameter
from types import GenericAlias, SimpleNamespace
from typing import Annotated, Any, Optional, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ._errors import NoEffect

# What a framework passes to a tool beside the model's arguments, by package and class, so that none is imported.
CONTEXTS = {
    ("agents", "RunContextWrapper"),
    ("langchain_core", "InjectedToolCallId"),
    ("langchain_core", "RunnableConfig"),
    ("langgraph", "InjectedState"),
    ("langgraph", "InjectedStore"),
    ("langgraph", "ToolRuntime"),
    ("pydantic_ai", "RunContext"),
}


class Parameters:
    """Those of one function. All but contexts and `ignore` are shown."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self.signature = inspect.signature(function)
        if strangers := set(ignore) - set(self.signature.parameters):
            raise TypeError(f"`ignore` names {sorted(strangers)}, which the function does not take")
        self.shown: dict[str, TypeAdapter[Any]] = {}
        for name, parameter in self.signature.parameters.items():
            if name not in ignore and not is_context(hint := hint_of(parameter, function)):
                try:
                    self.shown[name] = TypeAdapter(type_of_value(parameter, hint))
                except PydanticUserError as error:
                    raise unshowable(name) from error


class Arguments:
    """Those of one call."""

    def __init__(self, parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._types, self.bound = parameters.shown, parameters.signature.bind(*args, **kwargs)
        self.bound.apply_defaults()
        self.json: dict[str, Any] = {}
        for name, adapter in self._types.items():
            try:
                # A copy, so that nothing changes it between the approval and the run.
                value = self.bound.arguments[name] = deepcopy(self.bound.arguments[name])
                self.json[name] = dump(adapter, value)
                is_whole = bool(load(adapter, self.json[name]) == value)
            except (TypeError, ValueError) as error:
                raise unshowable(name) from error
            # Otherwise a yes to what is shown would also be a yes to what is not, such as a secret or a hidden field.
            if not is_whole:
                raise unshowable(name)

    def edit(self, edited: dict[str, Any]) -> None:
        for name, adapter in self._types.items():
            # As text, since 1 == True.
            if json.dumps(edited[name], sort_keys=True) == json.dumps(self.json[name], sort_keys=True):
                continue
            try:
                value = self.bound.arguments[name] = load(adapter, edited[name])
            except ValidationError as error:
                raise NoEffect(f"the approver's `{name}` does not fit: {error.errors()[0]['msg']}") from error
            if not has_members_of(dump(adapter, value), edited[name]):
                raise NoEffect(f"the approver's `{name}` has a member that the function would ignore")


def hint_of(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """One at a time, since the type of an ignored parameter may exist only for a type checker."""
    if parameter.annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)["hint"]


def type_of_value(parameter: Parameter, hint: Any) -> Any:
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return GenericAlias(tuple, (hint, ...))
    if parameter.kind is Parameter.VAR_KEYWORD:
        return GenericAlias(dict, (str, hint))
    return Optional[hint] if parameter.default is None else hint  # noqa: UP045


def is_context(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return any(is_context(part) for part in get_args(hint))
    kind = get_origin(hint) or hint
    bases = (kind if isinstance(kind, type) else type(kind)).__mro__
    return any((base.__module__.partition(".")[0], base.__name__) in CONTEXTS for base in bases)


def dump(adapter: TypeAdapter[Any], value: Any) -> Any:
    native = adapter.dump_python(value, by_alias=False, round_trip=True, warnings="error")
    return with_sets_sorted(adapter.dump_python(value, mode="json", by_alias=False, round_trip=True), native)


def load(adapter: TypeAdapter[Any], data: Any) -> Any:
    return adapter.validate_json(json.dumps(data, allow_nan=False), by_alias=False, by_name=True)


def with_sets_sorted(data: Any, native: Any) -> Any:
    """A set's order differs between processes, which would make a replayed call another action."""
    if isinstance(data, dict) and isinstance(native, dict):
        return {name: with_sets_sorted(data[name], inner) for name, inner in zip(data, native.values(), strict=True)}
    if isinstance(data, list) and isinstance(native, set | frozenset):
        return sorted(data, key=json.dumps)
    if isinstance(data, list) and isinstance(native, list | tuple):
        return [with_sets_sorted(*pair) for pair in zip(data, native, strict=True)]
    return data


def has_members_of(kept: Any, given: Any) -> bool:
    if isinstance(kept, dict) and isinstance(given, dict):
        return all(name in kept and has_members_of(kept[name], value) for name, value in given.items())
    return not (isinstance(kept, list) and isinstance(given, list)) or all(map(has_members_of, kept, given))


def unshowable(name: str) -> TypeError:
    return TypeError(
        f"`{name}` cannot be shown whole to an approver as JSON; give it the type that its value has, "
        f'or pass ignore=["{name}"] if it does not say what the call does'
    )
