"""The API's steps, blocking, and repeated through an outage where that is safe. Setting `stop` ends a wait."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from threading import Event
from time import monotonic
from typing import Any, Literal, TypeVar

from ._action import Action
from ._errors import AlreadyDone, Error, Failed, Pending, Refused, Unknown, Unreachable, not_done
from ._http import Server

T = TypeVar("T")
Body = Mapping[str, object]
Outcome = Literal["completed", "failed", "unknown"]

LONGEST_HOLD = 25
PAUSE_BEFORE_RETRY = 0.25

log = logging.getLogger("approval")


def seconds(wait: float) -> float:
    if not (isinstance(wait, int | float) and wait >= 0):
        raise TypeError(f"`wait` is a number of seconds, or math.inf for no limit, and not {wait!r}")
    return wait


@dataclass(frozen=True)
class Gateway:
    server: Server
    patience: float
    # The keys of edited calls, by the call that each became. The log keeps no scope, so the server cannot tell.
    _edits: dict[str, str] = field(default_factory=dict)

    def do(self, proposal: Body, wait: float, stop: Event) -> Action:
        deadline = monotonic() + seconds(wait)
        action = self._follow(self.propose(proposal, stop, deadline), deadline, stop)
        if action.state != "executed":
            raise not_done(action)
        return action

    def propose(self, proposal: Body, stop: Event, deadline: float = 0) -> Action:
        return self._call("propose", proposal, Action._read, deadline, stop)

    def note_edit(self, as_edited: Body, action: Action) -> None:
        self._edits[json.dumps(as_edited, sort_keys=True)] = action.key

    def propose_call(self, proposal: Body, stop: Event, deadline: float = 0) -> Action:
        """A function's call joins an edit that has run with its arguments, and goes past tries that had no effect."""
        if key := self._edits.get(json.dumps(proposal, sort_keys=True)):
            edit = self._call("wait", {"action_key": key}, Action._read, deadline, stop)
            if edit.state in ("started", "executed", "indeterminate"):
                return edit
        action = self.propose(proposal, stop, deadline)
        while isinstance(not_done(action), Failed):
            # Each failure names the next try, so a replay comes to the same one. What a human edited is theirs to allow.
            ask_human = bool(action.edited or proposal.get("ask_human"))
            proposal = {**proposal, "action_key": f"{action.id}-again-{action.seq}", "ask_human": ask_human}
            action = self.propose(proposal, stop, deadline)
        return action

    def wait(self, key: str, wait: float, stop: Event) -> Action:
        deadline = monotonic() + seconds(wait)
        return self._follow(self._call("wait", {"action_key": key}, Action._read, deadline, stop), deadline, stop)

    def withdraw(self, key: str, note: str, stop: Event) -> Action:
        try:
            return self._call("withdraw", {"action_key": key, "note": note}, Action._read, 0, stop)
        except Refused:
            # An earlier try may have been recorded, and its answer lost.
            action = self.wait(key, 0, stop)
            if action.state != "withdrawn":
                raise
            return action

    def start(self, proposal: Body, wait: float, stop: Event) -> Action:
        """Returns only if this very call has started the action, and so may run it."""
        deadline, refused_at = monotonic() + seconds(wait), None
        give_up_at: float | None = None
        while True:
            action = self.propose_call(proposal, stop, deadline)
            # A start whose answer was lost cannot be told from an equal call's, so this one must not act, nor finish.
            if give_up_at is None or action.state != "started":
                action = self._follow(action, deadline, stop)
            match action.state:
                case "executed":
                    raise AlreadyDone(action)
                case "started":
                    raise Unknown(action, "it has no outcome: it is still running, or whoever started it has gone")
                case "registered" | "granted" if stop.is_set():
                    raise Pending(action)
                case "registered" | "granted":
                    pass
                case _:
                    raise not_done(action)
            start = {"adapter": "run", "action_key": action.key, "payload": action.edited or proposal["payload"]}
            try:
                self.server.post("start", start, itemgetter("seq", "hash"))
                return action
            except Refused:
                # An equal call may have been quicker, or a human was asked again. If nothing moved, it is a real no.
                if refused_at == action.seq:
                    raise
                refused_at = action.seq
            except Unreachable:
                give_up_at = give_up_at or max(deadline, monotonic() + self.patience)
                if stop.wait(PAUSE_BEFORE_RETRY) or monotonic() > give_up_at:
                    raise

    def finish(self, action: Action, outcome: Outcome) -> None:
        """Never raises, since the function has run whatever the log says."""
        finish = {"adapter": "run", "action_key": action.key, "outcome": outcome}
        try:
            self._call("finish", finish, itemgetter("seq"), 0, Event())
        except Error as error:
            # With these codes an earlier try was recorded, or a human has settled it.
            if not (isinstance(error, Refused) and error.code in ("already-finished", "execution-indeterminate")):
                log.warning(
                    "the outcome of %s, %s, is not recorded, so a human must settle it: %s", action.id, outcome, error
                )

    def _follow(self, action: Action, deadline: float, stop: Event) -> Action:
        while action.waiting and (left := deadline - monotonic()) > 0 and not stop.is_set():
            wait = {"action_key": action.key, "timeout_ms": int(min(left, LONGEST_HOLD) * 1000) + 1}
            action = self._call("wait", wait, Action._read, deadline, stop)
        return action

    def _call(self, route: str, body: Body, read: Callable[[Any], T], deadline: float, stop: Event) -> T:
        give_up_at: float | None = None
        while True:
            try:
                return self.server.post(route, body, read)
            except Unreachable:
                give_up_at = give_up_at or max(deadline, monotonic() + self.patience)
                if not self.server.was_reached or monotonic() >= give_up_at or stop.wait(PAUSE_BEFORE_RETRY):
                    raise
