"""Telling a call that is wanted again from one that is replayed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_names: ContextVar[tuple[str, ...]] = ContextVar("approval.scope", default=())


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Within it, equal calls are one action, which happens at most once. In another scope they are another action.

    Name the piece of work, such as a ticket or a conversation, and use the same name when it is resumed. Scopes nest.
    """
    token = _names.set((*_names.get(), name))
    try:
        yield
    finally:
        _names.reset(token)


def current_scope(*inner: str) -> str | None:
    names = [*_names.get(), *inner]
    return json.dumps(names) if names else None
