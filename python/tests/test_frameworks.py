"""Each framework, with a scripted model. Every run builds its agent anew, as another process would."""

import asyncio
import json
from dataclasses import dataclass, field

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import approval
from approval.openai_agents import pausing_tool


class Money(BaseModel):
    cents: int
    currency: str = "usd"


@dataclass
class Paused:
    keys: list[str]
    state: object


@dataclass
class Framework:
    """`run` has the model call `refund` once for each amount, all in one turn. It returns what the model is then told."""

    gate: approval.Client
    is_async: bool
    paid: list[int] = field(default_factory=list)

    def refund(self, **options):
        def refund(ctx: self.context, charge: str, amount: Money, reason: str = "late") -> str:
            """Refunds a charge."""
            assert ctx.tool_call_id.startswith("call-")
            self.paid.append(amount.cents)
            return f"refunded {amount.cents}"

        async def refund_async(ctx: self.context, charge: str, amount: Money, reason: str = "late") -> str:
            """Refunds a charge."""
            return refund(ctx, charge, amount, reason)

        refund_async.__name__ = "refund"
        return self.gate.tool("financial.refund", **options)(refund_async if self.is_async else refund)

    def run(self, amounts, ticket="ticket-1", resume=None, pauses=False, **options):
        calls = {f"call-{n}": {"charge": "ch_1", "amount": {"cents": cents}} for n, cents in enumerate(amounts)}
        with approval.scope(ticket):
            return asyncio.run(self.converse(calls, resume, pauses, options))


class OpenAI(Framework):
    context = ToolContext

    async def converse(self, calls, resume, pauses, options):
        def respond(call):
            told = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
            asked = [function_call("refund", arguments, call_id=id) for id, arguments in calls.items()]
            return [assistant_message(json.dumps(told))] if told else asked

        keys, refund = [], self.refund(**options)
        refund = (
            pausing_tool(refund, lambda action: keys.append(action.key)) if pauses else agents.function_tool(refund)
        )
        assert list(refund.params_json_schema["properties"]) == ["charge", "amount", "reason"]
        agent = agents.Agent("support", model=ScriptedModel([ModelStep.respond(respond)] * 2), tools=[refund])
        if state := resume and await agents.RunState.from_string(agent, resume.state):
            for interruption in state.get_interruptions():
                state.approve(interruption)
        result = await agents.Runner.run(agent, state or "Refund it")
        return Paused(keys, result.to_state().to_string()) if result.interruptions else json.loads(result.final_output)


class ToolCallingFake(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        assert list(tools[0].tool_call_schema.model_fields) == ["charge", "amount", "reason"]
        return self


class LangChain(Framework):
    context = ToolRuntime

    async def converse(self, calls, resume, pauses, options):
        if pauses:
            options |= {"wait": 0, "pause": lambda action: interrupt(action.key)}
        asked = AIMessage("", tool_calls=[{"name": "refund", "args": args, "id": id} for id, args in calls.items()])
        model = ToolCallingFake(messages=iter(["Done"] if resume else [asked, "Done"]))
        saver, config = resume.state[0] if resume else InMemorySaver(), {"configurable": {"thread_id": "1"}}
        agent = create_agent(model, [tool(self.refund(**options))], checkpointer=saver)
        given = Command(resume=dict.fromkeys(resume.state[1], True)) if resume else {"messages": ["Refund it"]}
        result = await agent.ainvoke(given, config) if self.is_async else agent.invoke(given, config)
        if interrupts := result.get("__interrupt__"):
            return Paused([it.value for it in interrupts], (saver, [it.id for it in interrupts]))
        return [message.content for message in result["messages"] if message.type == "tool"]


class PydanticAI(Framework):
    context = pydantic_ai.RunContext[None]

    async def converse(self, calls, resume, pauses, options):
        def respond(messages, info):
            assert list(info.function_tools[0].parameters_json_schema["properties"]) == ["charge", "amount", "reason"]
            told = [part.content for message in messages for part in message.parts if part.part_kind == "tool-return"]
            asked = [ToolCallPart("refund", arguments, id) for id, arguments in calls.items()]
            return ModelResponse([TextPart(json.dumps(told))] if told else asked)

        def pause(action):
            raise pydantic_ai.ApprovalRequired({"key": action.key})

        if pauses:
            options |= {"wait": 0, "pause": pause}
        agent = pydantic_ai.Agent(FunctionModel(respond), output_type=[str, pydantic_ai.DeferredToolRequests])
        agent.tool(self.refund(**options))
        if resume:
            history, results = ModelMessagesTypeAdapter.validate_json(resume.state[0]), resume.state[1]
            result = await agent.run(message_history=history, deferred_tool_results=results)
        else:
            result = await agent.run("Refund it")
        if isinstance(result.output, str):
            return json.loads(result.output)
        state = (result.all_messages_json(), result.output.build_results(approve_all=True))
        return Paused([it["key"] for it in result.output.metadata.values()], state)


@pytest.fixture(params=[OpenAI, LangChain, PydanticAI])
def kind(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def framework(request, kind, gate):
    return kind(gate, request.param == "async")


def test_parallel_calls_are_approved_edited_and_rejected_across_a_restart(served, framework, background):
    running = background(framework.run, [100, 200, 300])
    approved, edited, rejected = (served.request(cents) for cents in ("100", "200", "300"))
    shown = {"charge": "ch_1", "amount": {"cents": 100, "currency": "usd"}, "reason": "late"}
    assert served.payload(approved) == {"function": "refund", "arguments": shown}
    served.restart()
    served.reject(rejected, "Offer a voucher")
    served.edit(edited, amount={"cents": 20})
    served.grant(approved)

    told = running.result()
    assert told[0] == "refunded 100"
    assert "The approver edited it" in told[1] and told[1].endswith("Result: refunded 20")
    assert "A human rejected this" in told[2] and "Offer a voucher" in told[2]

    replayed = framework.run([100, 200, 300])
    assert ["already done" in text for text in replayed] == [True, True, False]
    assert '"cents": 20' in replayed[1] and replayed[2] == told[2]
    assert "is waiting" in framework.run([100], ticket="ticket-2", wait=0)[0]
    assert (sorted(framework.paid), served.outcomes()) == ([20, 100], {"started": 2, "completed": 2})


def test_a_run_stops_and_is_resumed_twice_with_one_effect(served, framework):
    paused = framework.run([100, 200], pauses=True)
    assert [framework.gate.wait(key, 0).state for key in paused.keys] == ["requested"] * 2
    served.restart()
    served.edit(served.request("100"), amount={"cents": 10})
    served.reject(served.request("200"), "Offer a voucher")
    assert {framework.gate.wait(key).state for key in paused.keys} == {"granted", "rejected"}
    assert framework.paid == []

    told = framework.run([100, 200], resume=paused, pauses=True)
    assert told[0].endswith("refunded 10") and "Offer a voucher" in told[1]
    framework.run([100, 200], resume=paused, pauses=True)
    assert (framework.paid, len(served.events("approval.requested"))) == ([10], 3)


def test_resuming_a_run_approves_nothing(served, framework):
    paused = framework.run([100], pauses=True, wait=0)
    again = framework.run([100], resume=paused, pauses=True, wait=0)
    assert "is waiting" in again[0] if isinstance(framework, OpenAI) else again.keys == paused.keys
    assert (framework.paid, served.outcomes()) == ([], {})


def test_equal_calls_are_two_actions_if_the_calls_id_is_their_scope(served, framework):
    options = {"pauses": True, "scope": lambda arguments: arguments["ctx"].tool_call_id}
    paused = framework.run([100, 100], **options)
    for nth in range(2):
        served.grant(served.request(nth=nth))
    assert framework.run([100, 100], resume=paused, **options) == ["refunded 100"] * 2
