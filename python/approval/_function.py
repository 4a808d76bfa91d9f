"""Calling a function at most once, if the gate allows it, and recording how it ended."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NoReturn

from pydantic_core import to_json

from ._action import Action
from ._arguments import CONTEXTS, Arguments, Parameters
from ._errors import (
    AlreadyDone,
    BadArgument,
    Error,
    Failed,
    NoEffect,
    Pending,
    Refused,
    Unknown,
    Unreachable,
    human_changes,
)
from ._gateway import Body, Gateway, Outcome, log
from ._scope import current_scope
from ._threads import in_thread, until_ctrl_c


@dataclass(frozen=True)
class Options:
    action_class: str
    for_model: bool
    name: str | None = None
    wait: float = 300
    ignore: Collection[str] = ()
    scope: Callable[[Mapping[str, Any]], object] | None = None
    pause: Callable[[Action], object] | None = None


class Gated:
    def __init__(self, gateway: Gateway, options: Options, function: Callable[..., Any]) -> None:
        if not inspect.isroutine(function):
            raise TypeError("the gate takes a function; put its decorator below the framework's")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator would have its effect after its outcome was recorded; return a list")
        self.gateway, self.options, self.function = gateway, options, function
        self.parameters = Parameters(function, options.ignore)
        self.name = options.name or name_of(function)
        # As text, since the hint may be text that names a type which only a type checker knows.
        returns = str(self.parameters.signature.return_annotation)
        self.returns_pair = bool(re.match(r"(typing\.|<class ')?[tT]uple\b", returns))

    def wrapper(self) -> Callable[..., Any]:
        """A real function, since frameworks read its signature and ask whether it is a coroutine."""

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return self.call(Arguments(self.parameters, args, kwargs))
            except Error as error:
                return self.tell(error)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            try:
                return await self.call_async(Arguments(self.parameters, args, kwargs))
            except Error as error:
                return self.tell(error)

        wrapper = functools.wraps(self.function)(call_async if inspect.iscoroutinefunction(self.function) else call)
        vars(wrapper)["_gated"] = self
        return wrapper

    def proposal(self, arguments: Arguments) -> Body:
        options = self.options
        inner = [options.scope(arguments.bound.arguments)] if options.scope else []
        payload = {"function": self.name, "arguments": dict(arguments.json)}
        return {"adapter": "run", "class": options.action_class, "payload": payload, "scope": current_scope(*inner)}

    def call(self, arguments: Arguments) -> Any:
        proposal, action = self.proposal(arguments), None
        start = functools.partial(self.start, proposal, arguments)
        while action is None:
            try:
                action = until_ctrl_c(start, self.undo)
            except Pending as pending:
                self.pause(pending)
        try:
            result = self.run(proposal, arguments, action)
            if inspect.iscoroutine(result):
                result.close()
                raise NoEffect("the function returned a coroutine, which would run outside the gate; use `async def`")
        except BaseException as error:  # noqa: BLE001
            self.gateway.finish(action, outcome_of(error))
            raise_for(action, error)
        self.gateway.finish(action, "completed")
        return self.report(action, result)

    async def call_async(self, arguments: Arguments) -> Any:
        proposal, action = self.proposal(arguments), None
        start = functools.partial(self.start, proposal, arguments)
        while action is None:
            try:
                action = await in_thread(start, self.undo)
            except Pending as pending:
                self.pause(pending)
        try:
            result = await self.run(proposal, arguments, action)
        except BaseException as error:  # noqa: BLE001
            await self.finish_async(action, outcome_of(error))
            raise_for(action, error)
        await self.finish_async(action, "completed")
        return self.report(action, result)

    def start(self, proposal: Body, arguments: Arguments, stop: Event) -> Action:
        try:
            return self.gateway.start(proposal, self.options.wait, stop)
        except (AlreadyDone, Unknown) as error:
            # A replay tells the model of the edit too.
            with suppress(NoEffect):
                self.take_edit(proposal, arguments, error.action)
            raise

    def undo(self, unrun: Action) -> None:
        self.gateway.finish(unrun, "failed")

    async def finish_async(self, action: Action, outcome: Outcome) -> None:
        await in_thread(lambda _: self.gateway.finish(action, outcome), daemon=False)

    def pause(self, pending: Pending) -> None:
        if self.options.pause is None:
            raise pending
        self.options.pause(pending.action)

    def take_edit(self, proposal: Body, arguments: Arguments, action: Action) -> None:
        """A model that is told of an edit may call with those very arguments next."""
        if action.edited:
            arguments.edit(action.edited["arguments"])
            self.gateway.note_edit({**proposal, "payload": {**action.edited, "arguments": arguments.json}}, action)

    def run(self, proposal: Body, arguments: Arguments, action: Action) -> Any:
        self.take_edit(proposal, arguments, action)
        return self.function(*arguments.bound.args, **arguments.bound.kwargs)

    def report(self, action: Action, result: Any) -> Any:
        """A model that was not told of an edit would report what it had asked for."""
        if not (self.options.for_model and (changes := human_changes(action))):
            return result
        # LangChain's content and artifact.
        if type(result) is tuple and len(result) == 2:
            return self.report(action, result[0]), result[1]
        if is_for_framework(result):
            return result
        text = result if isinstance(result, str) else to_json(result, fallback=str, bytes_mode="base64").decode()
        return f"Done.{changes}\nResult: {text}"

    def tell(self, error: Error) -> str | tuple[str, None]:
        if not self.options.for_model:
            raise error
        # The model would otherwise be the only one to hear.
        if isinstance(error, BadArgument | Refused | Unknown | Unreachable):
            log.warning("%s: %s", self.name, error, exc_info=error.__cause__)
        # LangChain needs no hint, and says what it expects only on the tool object that calls the wrapper.
        expected = getattr(sys._getframe(2).f_locals.get("self"), "response_format", None)
        return (str(error), None) if self.returns_pair or expected == "content_and_artifact" else str(error)


def name_of(function: Callable[..., Any]) -> str:
    """With its class, since the methods of two classes often share a name."""
    if function.__name__ == "<lambda>":
        raise TypeError("a lambda has no name to tell it from another; pass name=")
    owners = function.__qualname__.rpartition("<locals>.")[2].split(".")[:-1]
    return ".".join([*owners, function.__name__])


def is_for_framework(result: Any) -> bool:
    """Such as a `Command` or an image, which would do nothing as text."""
    if isinstance(result, list):
        return any(map(is_for_framework, result))
    packages = {base.__module__.partition(".")[0] for base in type(result).__mro__}
    return any(package in packages for package, _ in CONTEXTS)


def outcome_of(error: BaseException) -> Outcome:
    """An exception may come after the effect, as a time-out does, and "failed" would invite a second one."""
    return "failed" if isinstance(error, NoEffect) else "unknown"


def raise_for(action: Action, error: BaseException) -> NoReturn:
    if isinstance(error, NoEffect):
        raise Failed(replace(action, state="failed"), str(error)) from error
    if isinstance(error, Exception):
        # Its text may hold a secret, and this one goes to a model.
        raise Unknown(replace(action, state="indeterminate"), f"the function raised {type(error).__name__}") from error
    raise error
