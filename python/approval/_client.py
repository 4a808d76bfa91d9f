"""The clients, and their decorators."""

import warnings
from collections.abc import Callable, Collection, Coroutine, Mapping
from functools import partial
from threading import Event
from typing import Any, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, cast, overload
from uuid import UUID

from ._action import Action
from ._function import Gated, Options
from ._gateway import Body, Gateway, seconds
from ._http import Server
from ._scope import current_scope
from ._threads import in_thread, listen_for_ctrl_c, until_ctrl_c

P = ParamSpec("P")
R = TypeVar("R")


class FunctionOptions(TypedDict, total=False):
    name: str
    """What rules and the approver know it by. The default is the function's own name, or `Class.method`."""
    wait: float
    """How many seconds a call waits for a human. The default is 300."""
    ignore: Collection[str]
    """Parameters that are passed on and not shown, such as `self` or a connection."""
    scope: Callable[[Mapping[str, Any]], str | int | UUID]
    """Gets a call's arguments by name, contexts included, and names a scope inside the current one."""
    pause: Callable[[Action], object]
    """Called in place of raising `Pending`, to stop the run by raising. If it returns, the call waits again."""


class ProposalOptions(TypedDict, total=False):
    key: str
    """The action's name. The default derives from the agent, the adapter, the class, the payload and the scope."""
    action_class: str
    """The default is the adapter's first."""
    summary: str
    """The agent's own words, for the approver."""
    cost_usd: str
    """The agent's estimate, such as "0.02"."""
    ask_human: bool
    """Ask a human even where the policy would not."""


class ToolDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, R | str]]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R | str]: ...


class BaseClient:
    def __init__(
        self, url: str | None = None, key: str | None = None, *, allow_http: bool | None = None, patience: float = 30
    ) -> None:
        """Sends nothing yet. The defaults are `APPROVAL_URL`, `APPROVAL_AGENT_KEY` and `APPROVAL_ALLOW_HTTP`.

        A server that goes away is waited for until a call's `wait` is over, and for at least `patience` seconds.
        """
        self._gateway = Gateway(Server(url, key, allow_http), patience)
        self._defined_at: dict[tuple[str, str], str] = {}
        listen_for_ctrl_c()

    def function(
        self, action_class: str, **options: Unpack[FunctionOptions]
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """Decorates a function, sync or async, so that it runs only if the gate allows it, and with any edit.

        Equal calls in one `scope` run it at most once. A call that does not run it to its end raises an `Error`.
        """
        return self._decorator(Options(action_class, for_model=False, **options))

    def tool(self, action_class: str, **options: Unpack[FunctionOptions]) -> ToolDecorator:
        """Like `function`, to go below a framework's tool decorator.

        In place of an `Error` the model gets its text as the result. It is also told of an approver's edit or note.
        """
        return cast(ToolDecorator, self._decorator(Options(action_class, for_model=True, **options)))

    def _decorator(self, options: Options) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        if not isinstance(options.action_class, str):
            raise TypeError('name the class of the action, as in @gate.tool("financial.refund")')
        seconds(options.wait)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            gated = Gated(self._gateway, options, function)
            here = f"{function.__module__}.{function.__qualname__}"
            if (other := self._defined_at.setdefault((options.action_class, gated.name), here)) != here:
                shared = (
                    f"{here} and {other} are both `{gated.name}` to the gate, so equal calls of them are one action"
                )
                warnings.warn(f"{shared}; pass name= to tell them apart", stacklevel=2)
            return gated.wrapper()

        return decorate


class Client(BaseClient):
    """One agent's way to `approval serve`. Threads may share it."""

    def do(self, adapter: str, payload: Any, *, wait: float = 300, **options: Unpack[ProposalOptions]) -> Action:
        """Has the server carry out an action, and waits up to `wait` seconds for a human and for the outcome.

        It returns only an executed action, and otherwise raises an `Error`. Repeating it joins the same action.
        """
        return until_ctrl_c(partial(self._gateway.do, proposal(adapter, payload, options), wait))

    def wait(self, key: str, wait: float = 300) -> Action:
        """Where an action stands, once it has ended or is this agent's to run, or after `wait` seconds."""
        return until_ctrl_c(partial(self._gateway.wait, key, wait))

    def withdraw(self, key: str, note: str = "") -> Action:
        """Takes back an action that is requested or queued. Any other is `Refused`."""
        return self._gateway.withdraw(key, note, Event())


class AsyncClient(BaseClient):
    """`Client` for asyncio. Cancelling a call ends its wait, and leaves its request standing."""

    async def do(self, adapter: str, payload: Any, *, wait: float = 300, **options: Unpack[ProposalOptions]) -> Action:
        """See `Client.do`."""
        return await in_thread(partial(self._gateway.do, proposal(adapter, payload, options), wait))

    async def wait(self, key: str, wait: float = 300) -> Action:
        """See `Client.wait`."""
        return await in_thread(partial(self._gateway.wait, key, wait))

    async def withdraw(self, key: str, note: str = "") -> Action:
        """See `Client.withdraw`."""
        return await in_thread(partial(self._gateway.withdraw, key, note))


def proposal(adapter: str, payload: Any, options: ProposalOptions) -> Body:
    """The server refuses an option that it does not know."""
    names = {"key": "action_key", "action_class": "class", "cost_usd": "est_cost_usd"}
    renamed = {names.get(name, name): value for name, value in options.items()}
    return {"adapter": adapter, "payload": payload, "scope": current_scope(), **renamed}
