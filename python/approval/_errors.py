"""Every way in which a call does not go through. The messages are written for a model to act on."""

import json

from ._action import Action


class Error(Exception):
    """The base of all that the gate raises."""


class Refused(Error):
    """A no from the gate itself, such as `class-human-only` or `budget-exceeded`. Programs should go by `code`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"The gate refused this ({self.code}): {self.message}"


class Unreachable(Error):
    """The server did not answer, or cannot use its log. Repeating the same call is safe."""


class BadArgument(Error, TypeError):
    """An argument cannot be shown whole to an approver, so nothing was proposed."""


class ActionError(Error):
    """The action is on record, and this call did not carry it out. `note` has the approver's words."""

    _advice = ""

    def __init__(self, action: Action, why: str | None = None) -> None:
        super().__init__(action, why)
        self.action, self.note, self._why = action, action.note, why or action.problem

    def __str__(self) -> str:
        why = f" Reason: {self._why}" if self._why else ""
        return f"{self._advice} (Action {self.action.id}.){why}{human_changes(self.action)}"


class Rejected(ActionError):
    """A human said no, or took a yes back."""

    _advice = "A human rejected this, so it was not done. Do not repeat it as it is."


class Pending(ActionError):
    """It waits for a human or for the server, and may yet happen."""

    _advice = "This is waiting, and is not done yet. Repeat exactly the same call later; do not reword it."


class Lapsed(ActionError):
    """It expired or was withdrawn."""

    _advice = "This expired or was withdrawn, so it was not done. Repeat the same call to ask again."


class Failed(ActionError):
    """It was allowed and tried, and certainly had no effect."""

    _advice = "This failed, with no effect. If it is still wanted, repeat the call (with a new key, if it takes one)."


class Unknown(ActionError):
    """It started, and nobody knows whether it had its effect."""

    _advice = "This started, and may or may not have happened. Do not repeat it in any form; a human must find out."


class AlreadyDone(ActionError):
    """An equal call in this scope has run the function. What it returned is not kept."""

    _advice = "This exact call was already done, so it was not done again."


class NoEffect(Exception):
    """For a gated function to raise when it certainly did nothing. Any other exception leaves its outcome unknown."""


def not_done(action: Action) -> ActionError:
    """What to raise for an action that is not executed. A state that is new to this client counts as unknown."""
    match action.state, action.problem_code:
        case ("rejected" | "revoked", _) | ("failed", "rejected"):
            return Rejected(action)
        case "failed", _:
            return Failed(action)
        case "expired" | "withdrawn", _:
            return Lapsed(action)
        case "registered" | "queued" | "requested" | "granted" | "started", code if code != "execution-indeterminate":
            return Pending(action)
    return Unknown(action)


def human_changes(action: Action) -> str:
    """The approver's edit and note, each after a space."""
    edit = f" The approver edited it to: {json.dumps(action.edited, ensure_ascii=False)}." if action.edited else ""
    return edit + (f" The approver's note: {action.note}" if action.note else "")
