"""What ordinary use runs into: edits, failures, threads, Ctrl-C and mistakes in setting up."""

import asyncio
import math
import re
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from uuid import uuid4

import pytest
from conftest import PROJECT, Workspace
from langchain.tools import tool
from langgraph.types import Command
from test_function import gated

import approval

SMALL = {"class": "financial.refund", "when": {"payload.arguments.cents": {"max": 5000}}, "autonomy": "autonomous"}


def ask(refund, cents):
    with pytest.raises(approval.Pending) as pending:
        refund(cents)
    return pending.value.action


def test_a_call_with_an_edits_arguments_is_that_edit(served, gate):
    served.attest({"rules": {"small": SMALL}})
    refund, ran = gated(gate, wait=0)
    with approval.scope("one"):
        ask(refund, 9000)
        served.edit(served.request(), cents=4000)
        assert refund(9000) == 4000
        with pytest.raises(approval.AlreadyDone):
            refund(4000)
        replayed, _ = gated(approval.Client(served.url, served.key), wait=0)
        for cents in (9000, 4000):
            with pytest.raises(approval.AlreadyDone):
                replayed(cents)
    with approval.scope("two"):
        assert refund(4000) == 4000
    assert ran == [4000, 4000]


def test_what_had_no_effect_is_asked_for_again_and_done_once(served, gate):
    failures = [approval.NoEffect("down"), TimeoutError()]

    def effect():
        if failures:
            raise failures.pop(0)

    refund, ran = gated(gate, "read.web", effect)
    with pytest.raises(approval.Failed):
        refund(5)
    for _ in range(2):
        with pytest.raises(approval.Unknown) as unknown:
            refund(5)
    served.run("execution", "reconcile", unknown.value.action.id, "--resolution", "not-executed", "--note", "Looked")
    refund(5)
    with pytest.raises(approval.AlreadyDone):
        refund(5)
    assert len(ran) == 3


def test_after_an_edit_that_did_not_fit_a_human_is_asked_again(served, gate):
    served.attest({"rules": {"small": SMALL}})
    refund, ran = gated(gate, wait=0)
    ask(refund, 9000)
    served.edit(served.request(), cents="less")
    with pytest.raises(approval.Failed):
        refund(9000)
    ask(refund, 9000)
    served.edit(served.request("9000", 1), cents=4000)
    assert refund(9000) == 4000
    for cents in (9000, 4000):
        with pytest.raises(approval.AlreadyDone):
            refund(cents)
    assert ran == [4000]


@pytest.mark.parametrize(
    "run",
    [
        "from pydantic_ai import Agent; agent = Agent('test'); agent.tool_plain(refund); agent.run_sync('Go')",
        "import asyncio; asyncio.run(asyncio.to_thread(refund, 5))",
        "from concurrent.futures import ThreadPoolExecutor; ThreadPoolExecutor().submit(refund, 5).result()",
    ],
    ids=["pydantic-ai", "asyncio", "pool"],
)
def test_ctrl_c_ends_a_wait_in_a_worker_thread(served, run):
    program = f"""
        import approval, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        @approval.Client().tool("financial.refund")
        def refund(cents: int) -> None: ...
        {run}
    """
    env = {"APPROVAL_URL": served.url, "APPROVAL_AGENT_KEY": served.key}
    env["PYTHONPATH"] = Path(approval.__file__).parents[1]
    agent = subprocess.Popen([sys.executable, "-c", textwrap.dedent(program)], env=env)
    try:
        request = served.request()
        agent.send_signal(signal.SIGINT)
        assert agent.wait(8) != 0
    finally:
        agent.kill()
    served.grant(request)
    assert served.outcomes() == {}


def test_a_thread_that_lost_its_scope_is_refused(gate):
    refund, ran = gated(gate, "read.web")
    with ThreadPoolExecutor() as pool, approval.scope("one"):
        with pytest.raises(RuntimeError, match="copy_context"):
            pool.submit(refund, 5).result()
        pool.submit(copy_context().run, refund, 5).result()
        with pytest.raises(approval.AlreadyDone):
            refund(5)
    assert ran == [5]


def test_the_manuals_rule_works_on_the_preset_with_the_change_that_it_names(served, gate, tmp_path):
    fresh = Workspace(tmp_path)
    fresh.run("init")
    preset, manual = (fresh.folder / "APPROVAL.md").read_text(), (PROJECT / "docs/python.md").read_text()
    line = re.search(r"delete the line\s+`(.*?)`", manual)[1]
    assert line in preset
    policy = re.sub(r"(?s)(?<=approval-extensions\n)", re.search(r"(?s)extensions\n(.*?)```", manual)[1], preset)
    (served.folder / "APPROVAL.md").write_text(policy.replace(f"    {line}\n", ""))
    served.run("policy", "attest")
    refund, _ = gated(gate, wait=0)
    assert refund(500) == 500
    ask(refund, 5001)


def test_functions_are_named_apart(gate):
    class Mail:
        @gate.function("read.web", ignore=["self"])
        def send(self):
            return "mail"

    class Chat:
        @gate.function("read.web", ignore=["self"])
        def send(self):
            return "chat"

    def send(): ...

    assert [Mail().send(), Chat().send()] == ["mail", "chat"]
    with pytest.raises(TypeError, match="name="):
        gate.function("read.web")(lambda: 1)
    with pytest.warns(UserWarning, match="name="):
        gate.function("read.web", name="Mail.send")(send)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_error_is_a_pair_for_langchain_without_a_hint(gate, is_async):
    def draw(size: int): ...

    async def draw_async(size: int): ...

    gated_draw = gate.tool("ops.draw", wait=0)(draw_async if is_async else draw)
    drawing = tool(gated_draw, description="Draws.", response_format="content_and_artifact")
    call = {"type": "tool_call", "id": "1", "name": "draw", "args": {"size": 5}}
    assert "is waiting" in asyncio.run(drawing.ainvoke(call)).content


def test_a_tool_keeps_the_shape_that_its_framework_needs(served, gate):
    @tool(response_format="content_and_artifact")
    @gate.tool("ops.draw", wait=0)
    def draw(size: int) -> tuple[str, dict]:
        """Draws."""
        return "drawn", {"size": size}

    @gate.tool("ops.go", wait=0)
    def go():
        return Command(goto="end")

    call = {"type": "tool_call", "id": "1", "name": "draw", "args": {"size": 5}}
    assert "is waiting" in draw.invoke(call).content and "is waiting" in go()
    for nth in range(2):
        served.grant(served.request(nth=nth), "--note", "Nice")
    message = draw.invoke(call)
    assert "Nice" in message.content and message.content.endswith("drawn") and message.artifact == {"size": 5}
    assert go() == Command(goto="end")


def test_a_wrong_port_or_scheme_is_not_put_off_until_later(served):
    for url in (f"http://127.0.0.1:{served.link.port}", served.url.replace("http", "https")):
        with pytest.raises(approval.Unreachable, match="APPROVAL_URL") as raised:
            approval.Client(url, served.key, patience=0).wait("a", 0)
        assert "later" not in str(raised.value)


@pytest.mark.parametrize("options", [{"wait": None}, {"wait": "5m"}, {"wait": math.nan}, {"ignore": "self"}])
def test_a_bad_option_is_refused_at_once(gate, options):
    with pytest.raises(TypeError, match="seconds|list of names"):
        gated(gate, **options)


def test_a_scope_is_named_by_text_or_an_id(gate):
    (refund, _), name = gated(gate, "read.web"), uuid4()
    with approval.scope(name):
        refund(5)
    with approval.scope(str(name)), pytest.raises(approval.AlreadyDone):
        refund(5)
    with pytest.raises(TypeError, match="scope"), approval.scope(None):
        pass
