"""Awaiting a blocking step. Each gets a thread, since waits for a human would use up the event loop's few."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Event, Thread
from typing import TypeVar

T = TypeVar("T")


async def in_thread(step: Callable[[Event], T], undo: Callable[[T], None] | None = None, *, daemon: bool = True) -> T:
    """Cancelling sets the step's event. If the step succeeds all the same, `undo` gets its result."""
    stop, future = Event(), Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(step(stop))
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    def clean_up() -> None:
        if undo and future.exception() is None:
            undo(future.result())

    Thread(target=run, daemon=daemon).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        stop.set()
        Thread(target=clean_up, daemon=True).start()
        raise
