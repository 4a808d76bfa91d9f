"""Where an action stands, as the server reports it."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Action:
    """One action of this agent. After a human's edit or retry, the state and the outcome are those of that."""

    key: str
    id: str
    """What a human can type in place of the key."""
    state: str
    """It has happened only if this is `executed`."""
    seq: int
    """The number of the last record that moved it."""
    waiting: bool
    """Whether waiting longer could change anything."""
    note: str | None = None
    """The approver's words."""
    edited: Any = None
    """The payload that a human approved in place of the agent's."""
    detail: Any = None
    """What the adapter returned. A restart of the server forgets it."""
    provider_ref: str | None = None
    problem: str | None = None
    """Why it failed, why its outcome is not known, or what holds it up."""
    problem_code: str | None = None

    @classmethod
    def _read(cls, report: Any) -> Self:
        action = report["action"]
        problem, edit = action.get("problem") or {}, action.get("edited") or {}
        return cls(
            key=action["action_key"],
            id=action["id"],
            state=action["state"],
            seq=action["seq"],
            waiting=report["waiting"],
            note=action.get("note"),
            edited=edit.get("payload"),
            detail=action.get("detail"),
            provider_ref=action.get("provider_ref"),
            problem=problem.get("message"),
            problem_code=problem.get("code"),
        )
