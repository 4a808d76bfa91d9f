"""A function's arguments as the JSON that an approver reads, and an edit of that JSON as arguments again."""

import inspect
import json
from collections.abc import Callable, Collection
from copy import deepcopy
from inspect import Parameter
from types import GenericAlias, SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Optional, Union, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ._errors import BadArgument, NoEffect
from ._json import dump, load, show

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
        if isinstance(ignore, str):
            raise TypeError(f'`ignore` takes a list of names, as in ignore=["{ignore}"]')
        if strangers := set(ignore) - set(self.signature.parameters):
            raise TypeError(f"`ignore` names {sorted(strangers)}, which the function does not take")
        self.shown: dict[str, TypeAdapter[Any]] = {}
        for name, parameter in self.signature.parameters.items():
            if name not in ignore and not is_context(hint := hint_of(parameter, function)):
                try:
                    self.shown[name] = adapter_for(type_of_value(parameter, hint))
                except (PydanticUserError, RecursionError) as error:
                    raise unshowable(name, f"Pydantic has no JSON for {hint}") from error


class Arguments:
    """Those of one call."""

    def __init__(self, parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._types, self.bound = parameters.shown, parameters.signature.bind(*args, **kwargs)
        self.bound.apply_defaults()
        self.json: dict[str, Any] = {}
        self._exact: dict[str, Any] = {}
        for name, adapter in self._types.items():
            value = self.bound.arguments[name]
            if isinstance(value, FieldInfo):
                if value.is_required():
                    raise TypeError(f"missing a required argument: {name!r}")
                value = value.get_default(call_default_factory=True, validated_data=self.bound.arguments)
            try:
                # A copy, so that nothing changes it between the approval and the run.
                value = self.bound.arguments[name] = deepcopy(value)
                self._exact[name], self.json[name] = show(adapter, value)
            except (TypeError, ValueError) as error:
                raise unshowable(name, str(error)) from error

    def edit(self, edited: dict[str, Any]) -> None:
        """Afterwards `json` is that of a call with the approver's values."""
        for name, adapter in self._types.items():
            if is_same(edited[name], self.json[name]):
                continue
            given = with_untouched_exact(edited[name], self.json[name], self._exact[name])
            try:
                self.bound.arguments[name] = load(adapter, given)
                # Loaded anew, since an iterator can be read only once.
                kept, self.json[name] = dump(adapter, load(adapter, given))
            except ValueError as error:
                why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "it is of another type"
                raise NoEffect(f"the approver's `{name}` does not fit: {why}") from error
            if not is_kept(kept, given):
                raise NoEffect(f"the approver's `{name}` does not fit: some of it would be ignored or taken otherwise")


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
    default = parameter.default
    if isinstance(default, FieldInfo):
        hint, default = Annotated[hint, *default.metadata] if default.metadata else hint, default.default
    return Optional[hint] if default is None else hint  # noqa: UP045


def adapter_for(hint: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(hint)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
        return TypeAdapter(with_newer_typed_dicts(hint))


def with_newer_typed_dicts(hint: Any) -> Any:
    """On Python 3.11, Pydantic reads only those of `typing_extensions`."""
    if is_typeddict(hint):
        members = {name: with_newer_typed_dicts(it) for name, it in get_type_hints(hint, include_extras=True).items()}
        members |= {name: NotRequired[members[name]] for name in hint.__optional_keys__}
        return typing_extensions.TypedDict(hint.__name__, members)  # type: ignore[operator]
    if (parts := tuple(map(with_newer_typed_dicts, get_args(hint)))) == get_args(hint):
        return hint
    origin: Any = Union if get_origin(hint) is UnionType else get_origin(hint)
    return origin[parts if len(parts) > 1 else parts[0]]


def is_context(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return any(is_context(part) for part in get_args(hint))
    kind = get_origin(hint) or hint
    bases = (kind if isinstance(kind, type) else type(kind)).__mro__
    return any((base.__module__.partition(".")[0], base.__name__) in CONTEXTS for base in bases)


def is_same(one: Any, other: Any) -> bool:
    """As text, since 1 == True."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def with_untouched_exact(edited: Any, shown: Any, exact: Any) -> Any:
    """What the approver left alone keeps its time zone, and a long number does not turn into text."""
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {k: with_untouched_exact(it, shown[k], exact[k]) if k in shown else it for k, it in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list):
        if len(edited) == len(shown):
            return list(map(with_untouched_exact, edited, shown, exact))
        by_text = {json.dumps(it, sort_keys=True): was for it, was in zip(shown, exact, strict=True)}
        return [by_text.get(json.dumps(it, sort_keys=True), it) for it in edited]
    return exact if is_same(edited, shown) else edited


def is_kept(kept: Any, given: Any) -> bool:
    """Pydantic drops members that it does not know, and takes `true` for 1."""
    if isinstance(kept, dict) and isinstance(given, dict):
        return all(name in kept and is_kept(kept[name], value) for name, value in given.items())
    if isinstance(kept, list) and isinstance(given, list):
        return all(map(is_kept, kept, given))
    return isinstance(kept, bool) == isinstance(given, bool)


def unshowable(name: str, why: str) -> BadArgument:
    return BadArgument(
        f"Nothing was done: `{name}` cannot be shown whole to an approver ({why}). Give it another value. "
        f'If it does not say what the call does, the function\'s author can pass ignore=["{name}"].'
    )
