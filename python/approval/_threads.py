"""Waiting for a blocking step so that the wait can be given up. Each gets a thread, since an event loop has few."""

import asyncio
import os
import signal
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from threading import Event, Thread, current_thread, main_thread
from typing import Any, TypeVar

T = TypeVar("T")

_next_ctrl_c = Future[None]()


async def in_thread(step: Callable[[Event], T], undo: Callable[[T], None] | None = None, *, daemon: bool = True) -> T:
    """Cancelling sets the step's event. If the step succeeds all the same, `undo` gets its result."""
    future, give_up = begin(step, undo, daemon)
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        give_up()
        raise


def until_ctrl_c(step: Callable[[Event], T], undo: Callable[[T], None] | None = None) -> T:
    """Python interrupts only the main thread. A worker would keep the process alive, and act on a later yes."""
    if current_thread() is main_thread():
        return step(Event())
    ctrl_c: Future[Any] = _next_ctrl_c
    future, give_up = begin(step, undo, daemon=True)
    wait([future, ctrl_c], return_when=FIRST_COMPLETED)
    if ctrl_c.done():
        give_up()
        raise KeyboardInterrupt
    return future.result()


def listen_for_ctrl_c() -> None:
    """Through the wake-up descriptor, if it is free, since a handler would displace the program's or asyncio's."""
    if current_thread() is not main_thread():
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    if (taken := signal.set_wakeup_fd(writer)) != -1:
        signal.set_wakeup_fd(taken)
        os.close(reader)
        os.close(writer)
        return

    def listen() -> None:
        global _next_ctrl_c
        while signals := os.read(reader, 64):
            if signal.SIGINT in signals:
                this, _next_ctrl_c = _next_ctrl_c, Future()
                this.set_result(None)

    def listen_in_child() -> None:
        """A child's signals are not its parent's."""
        if (taken := signal.set_wakeup_fd(-1)) == writer:
            listen_for_ctrl_c()
        else:
            signal.set_wakeup_fd(taken)

    Thread(target=listen, daemon=True).start()
    os.register_at_fork(after_in_child=listen_in_child)


def begin(
    step: Callable[[Event], T], undo: Callable[[T], None] | None, daemon: bool
) -> tuple[Future[T], Callable[[], None]]:
    """The step's result, and a way to give it up."""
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

    def give_up() -> None:
        stop.set()
        Thread(target=clean_up, daemon=True).start()

    Thread(target=run, daemon=daemon).start()
    return future, give_up
