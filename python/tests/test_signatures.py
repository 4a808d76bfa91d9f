"""Frameworks read a gated function as they would the plain one, also with annotations that are only text."""

from __future__ import annotations

import asyncio
from typing import Annotated

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel


class Page(BaseModel):
    number: int


def test_openai(gate):
    @agents.function_tool
    @gate.tool("read.web")
    def fetch(context: agents.RunContextWrapper[str], page: Page) -> Page:
        """Fetches a page."""
        return page

    calls = [[function_call("fetch", {"page": {"number": 1}}, call_id=id)] for id in "ab"]
    agent = agents.Agent("reader", model=ScriptedModel([*calls, [assistant_message("Done")]]), tools=[fetch])
    items = asyncio.run(agents.Runner.run(agent, "Read")).new_items
    first, second = (item.output for item in items if item.type == "tool_call_output_item")
    assert (fetch.description, first) == ("Fetches a page.", Page(number=1))
    assert "already done" in second


def test_pydantic_ai(gate):
    agent = pydantic_ai.Agent("test")

    @agent.tool
    @gate.tool("read.web")
    def fetch(context: pydantic_ai.RunContext[None], page: Page) -> Page:
        return page

    assert asyncio.run(agent.run("Read")).output == '{"fetch":{"number":0}}'
    assert "already done" in asyncio.run(agent.run("Read")).output


def test_langchain(served, gate):
    @tool
    @gate.tool("read.web")
    def fetch(
        page: Page,
        config: RunnableConfig,
        state: Annotated[dict, InjectedState],
        store: Annotated[object, InjectedStore()],
        call: Annotated[str, InjectedToolCallId],
    ) -> str:
        """Fetches a page."""
        return f"{page.number} {config['configurable']['user']} {len(state['messages'])} {type(store).__name__} {call}"

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    asked = AIMessage("", tool_calls=[{"name": "fetch", "args": {"page": {"number": 1}}, "id": "a"}])
    agent = create_agent(Model(messages=iter([asked, "Done"])), [fetch], store=InMemoryStore())
    messages = agent.invoke({"messages": ["Read"]}, {"configurable": {"user": "ana"}})["messages"]
    assert messages[2].content == "1 ana 2 InMemoryStore a"
    assert served.payload(served.events("execution.started")[0])["arguments"] == {"page": {"number": 1}}
