"""Telling a call that is wanted again from one that is replayed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import current_thread, main_thread
from uuid import UUID

_names: ContextVar[tuple[str, ...]] = ContextVar("approval.scope", default=())
# One for each scope that is open, in any thread.
_open: list[None] = []


@contextmanager
def scope(name: str | int | UUID) -> Iterator[None]:
    """Within it, equal calls are one action, which happens at most once. In another scope they are another action.

    Name the piece of work, such as a ticket or a conversation, and use the same name when it is resumed. Scopes nest.
    """
    token = _names.set((*_names.get(), as_text(name)))
    _open.append(None)
    try:
        yield
    finally:
        _open.pop()
        _names.reset(token)


def current_scope(*inner: object) -> str | None:
    # A thread does not inherit its scope. Going on without it could drop this work as done, or do it twice.
    if _open and not _names.get() and current_thread() is not main_thread():
        raise RuntimeError(
            "this thread has no approval.scope, though another has; open one in the thread, "
            "or hand it over with pool.submit(contextvars.copy_context().run, function, ...)"
        )
    names = [*_names.get(), *map(as_text, inner)]
    return json.dumps(names) if names else None


def as_text(name: object) -> str:
    """Another object's text may differ in the next process, or be the same for other work."""
    if not isinstance(name, str | int | UUID):
        raise TypeError(f"a scope is named by a str, an int or a UUID, and not by {type(name).__name__}")
    return name if isinstance(name, str) else str(name)
