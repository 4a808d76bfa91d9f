"""Pausing a run of the OpenAI Agents SDK, which can pause before a tool is called and not from inside it."""

import dataclasses
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from agents import FunctionTool, RunContextWrapper, function_tool
from agents.function_schema import function_schema
from agents.tool_context import ToolContext

from ._action import Action
from ._arguments import Arguments
from ._errors import Error
from ._function import Gated
from ._threads import in_thread

__all__ = ["pausing_tool"]


def pausing_tool(function: Callable[..., Any], on_pause: Callable[[Action], object], **options: Any) -> FunctionTool:
    """`function_tool(function, **options)` for a function under `@gate.tool`, but the run pauses while a human is asked.

    `on_pause` gets the action to wait for. Approving the run's interruption only resumes it: the gate still decides.
    """
    gated = getattr(function, "_gated", None)
    if not isinstance(gated, Gated):
        raise TypeError("pausing_tool takes a function that is under @gate.tool")
    tool: FunctionTool = function_tool(function, **options)
    schema = function_schema(function, strict_json_schema=False)

    async def needs_approval(context: RunContextWrapper[Any], given: dict[str, Any], call_id: str) -> bool:
        try:
            args, kwargs = schema.to_call_args(schema.params_pydantic_model(**given))
            if schema.takes_context:
                call = ToolContext(
                    context.context, tool_name=tool.name, tool_call_id=call_id, tool_arguments=json.dumps(given)
                )
                args.insert(0, call)
            proposal = gated.proposal(Arguments(gated.parameters, tuple(args), kwargs))
            action = await in_thread(partial(gated.gateway.propose_call, proposal))
        except (Error, TypeError, ValueError):
            # The tool meets the same, and tells the model.
            return False
        if action.state == "requested":
            on_pause(action)
        return action.state == "requested"

    # The SDK does not ask `needs_approval` about its own invoker if an argument has a default or is a model.
    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        return await tool.on_invoke_tool(context, arguments)

    return dataclasses.replace(tool, on_invoke_tool=invoke, needs_approval=needs_approval)
