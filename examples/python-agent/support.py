"""A Pydantic AI agent whose refunds wait for a human. It needs `pip install pydantic-ai-slim`.

    APPROVAL_URL=http://127.0.0.1:4681 APPROVAL_AGENT_KEY=apk_... python support.py TICKET [MODEL]

Decide in the inbox. The default model is an offline one, which makes up its arguments.
Running it again for the same ticket repeats no refund.
"""

import sys

import approval
from pydantic_ai import Agent

gate = approval.Client()
agent = Agent(sys.argv[2] if len(sys.argv) > 2 else "test")


@agent.tool_plain
@gate.tool("financial.refund")
def refund(charge: str, cents: int) -> str:
    """Refunds part of a charge."""
    print(f"Refunding {cents} cents of {charge}")
    return f"refunded {cents} cents"


with approval.scope(sys.argv[1]):
    print(agent.run_sync("The parcel of charge ch_1 came late. Refund $5.").output)
