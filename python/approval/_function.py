"""Calling a function at most once, if the gate allows it, and recording how it ended."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NoReturn

from pydantic_core import to_json

from ._action import Action
from ._arguments import Arguments, Parameters
from ._errors import Error, Failed, NoEffect, Pending, Refused, Unknown, Unreachable, human_changes
from ._gateway import Body, Gateway, Outcome, log
from ._scope import current_scope
from ._threads import in_thread


@dataclass(frozen=True)
class Options:
    action_class: str
    for_model: bool
    name: str | None = None
    wait: float = 300
    ignore: Collection[str] = ()
    scope: Callable[[Mapping[str, Any]], str] | None = None
    pause: Callable[[Action], object] | None = None


class Gated:
    def __init__(self, gateway: Gateway, options: Options, function: Callable[..., Any]) -> None:
        if not inspect.isroutine(function):
            raise TypeError("the gate takes a function; put its decorator below the framework's")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator would have its effect after its outcome was recorded; return a list")
        self.gateway, self.options, self.function = gateway, options, function
        self.parameters = Parameters(function, options.ignore)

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
        payload = {"function": options.name or self.function.__name__, "arguments": arguments.json}
        return {"adapter": "run", "class": options.action_class, "payload": payload, "scope": current_scope(*inner)}

    def call(self, arguments: Arguments) -> Any:
        proposal, action = self.proposal(arguments), None
        while action is None:
            try:
                action = self.gateway.start(proposal, self.options.wait, Event())
            except Pending as pending:
                self.pause(pending)
        try:
            result = self.run(arguments, action)
            if inspect.iscoroutine(result):
                result.close()
                raise NoEffect("the function returned a coroutine, which would run outside the gate; use `async def`")
        except BaseException as error:  # noqa: BLE001
            self.gateway.finish(action, outcome_of(error))
            raise_for(action, error)
        self.gateway.finish(action, "completed")
        return self.report(action, result)

    async def call_async(self, arguments: Arguments) -> Any:
        start, action = functools.partial(self.gateway.start, self.proposal(arguments), self.options.wait), None
        while action is None:
            try:
                action = await in_thread(start, undo=lambda unrun: self.gateway.finish(unrun, "failed"))
            except Pending as pending:
                self.pause(pending)
        try:
            result = await self.run(arguments, action)
        except BaseException as error:  # noqa: BLE001
            await self.finish_async(action, outcome_of(error))
            raise_for(action, error)
        await self.finish_async(action, "completed")
        return self.report(action, result)

    async def finish_async(self, action: Action, outcome: Outcome) -> None:
        await in_thread(lambda _: self.gateway.finish(action, outcome), daemon=False)

    def pause(self, pending: Pending) -> None:
        if self.options.pause is None:
            raise pending
        self.options.pause(pending.action)

    def run(self, arguments: Arguments, action: Action) -> Any:
        if action.edited:
            arguments.edit(action.edited["arguments"])
        return self.function(*arguments.bound.args, **arguments.bound.kwargs)

    def report(self, action: Action, result: Any) -> Any:
        """A model that was not told of an edit would report what it had asked for."""
        if not (self.options.for_model and (changes := human_changes(action))):
            return result
        text = result if isinstance(result, str) else to_json(result, fallback=str, bytes_mode="base64").decode()
        return f"Done.{changes}\nResult: {text}"

    def tell(self, error: Error) -> str:
        if not self.options.for_model:
            raise error
        # The model would otherwise be the only one to hear.
        if isinstance(error, Refused | Unknown | Unreachable):
            log.warning("%s: %s", self.function.__name__, error, exc_info=error.__cause__)
        return str(error)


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
