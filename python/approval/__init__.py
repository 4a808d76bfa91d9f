"""A client for `approval serve`, the gate between an agent and the things it cannot take back.

gate = approval.Client()  # reads APPROVAL_URL and APPROVAL_AGENT_KEY

@gate.tool("financial.refund")
def refund(charge: str, cents: int) -> str: ...
"""

from ._action import Action
from ._client import AsyncClient, Client
from ._errors import (
    ActionError,
    AlreadyDone,
    BadArgument,
    Error,
    Failed,
    Lapsed,
    NoEffect,
    Pending,
    Refused,
    Rejected,
    Unknown,
    Unreachable,
)
from ._scope import scope

__all__ = [
    "Action",
    "ActionError",
    "AlreadyDone",
    "AsyncClient",
    "BadArgument",
    "Client",
    "Error",
    "Failed",
    "Lapsed",
    "NoEffect",
    "Pending",
    "Refused",
    "Rejected",
    "Unknown",
    "Unreachable",
    "scope",
]
