"""The decorator: at most once, whatever goes wrong."""

import asyncio
import threading

import pytest
from conftest import eventually

import approval


def gated(gate, action_class="financial.refund", effect=None, **options):
    ran = []

    @gate.function(action_class, **options)
    def refund(cents: int) -> int:
        ran.append(cents)
        return effect() if effect else cents

    return refund, ran


def test_it_runs_once_in_each_scope(served, gate):
    refund, ran = gated(gate, "read.web")
    assert refund(5) == 5
    with pytest.raises(approval.AlreadyDone):
        refund(cents=5)
    for name in ("one", "two"):
        with approval.scope(name):
            assert refund(5) == 5
    with approval.scope("one"):
        with pytest.raises(approval.AlreadyDone):
            refund(5)
        with approval.scope("two"):
            assert refund(5) == 5
    assert (len(ran), served.outcomes()) == (4, {"started": 4, "completed": 4})


def test_it_does_not_run_unless_it_is_allowed(served, gate):
    refund, ran = gated(gate, wait=0)
    with pytest.raises(approval.Pending):
        refund(5)
    served.reject(served.request(), "Too much")
    for _ in range(2):
        with pytest.raises(approval.Rejected, match="Too much"):
            refund(5)
    closing, closed = gated(gate, "account.close")
    with pytest.raises(approval.Refused, match="class-human-only"):
        closing(5)
    assert ran == closed == []


def test_equal_calls_at_once_run_it_once(served, gate, background):
    refund, ran = gated(gate)
    calls = [background(refund, 5) for _ in range(8)]
    served.grant(served.request())
    assert sorted(type(call.exception()).__name__ for call in calls) == ["AlreadyDone"] * 7 + ["NoneType"]
    assert ran == [5]


@pytest.mark.parametrize(
    ("raised", "error", "replayed", "outcome"),
    [
        (TimeoutError("key sk_1"), approval.Unknown, approval.Unknown, "indeterminate"),
        (KeyboardInterrupt(), KeyboardInterrupt, approval.Unknown, "indeterminate"),
    ],
)
def test_an_exception_is_unknown_unless_it_says_otherwise(served, gate, raised, error, replayed, outcome):
    def effect():
        raise raised

    refund, ran = gated(gate, "read.web", effect)
    with pytest.raises(error) as first:
        refund(5)
    assert raised in (first.value, first.value.__cause__)
    assert "sk_1" not in str(first.value)
    with pytest.raises(replayed):
        refund(5)
    assert (ran, served.outcomes()) == ([5], {"started": 1, outcome: 1})


def test_a_restart_while_it_runs_loses_no_outcome(served, gate):
    def effect():
        served.kill()
        threading.Timer(0.5, served.start).start()
        return 1

    assert gated(gate, "read.web", effect)[0](5) == 1
    assert served.outcomes() == {"started": 1, "completed": 1}


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("lost", ["propose", "start", "finish"])
def test_a_lost_call_or_answer_repeats_nothing(served, through_proxy, caplog, lost, arrives):
    to_lose = [lost]

    def meddle(route, forward):
        if route not in to_lose:
            return forward()
        to_lose.clear()
        if arrives:
            forward()

    refund, ran = gated(through_proxy(meddle), "read.web")
    if (lost, arrives) == ("start", True):
        with pytest.raises(approval.Unknown):
            refund(5)
        assert (ran, served.outcomes()) == ([], {"started": 1})
    else:
        assert refund(5) == 5
        assert (ran, served.outcomes()) == ([5], {"started": 1, "completed": 1})
    assert not to_lose and not caplog.records


def test_a_strangers_200_is_no_start(through_proxy):
    gate = through_proxy(lambda route, forward: (200, b"{}") if route == "start" else forward(), patience=0)
    refund, ran = gated(gate, "read.web", wait=0)
    with pytest.raises(approval.Unreachable):
        refund(5)
    assert ran == []


def test_an_outcome_that_cannot_be_recorded_is_returned_and_never_repeated(gate, through_proxy, caplog):
    cut_off = through_proxy(lambda route, forward: None if route == "finish" else forward(), patience=0)
    assert gated(cut_off, "read.web")[0](5) == 5
    assert "a human must settle it" in caplog.text
    refund, ran = gated(gate, "read.web", wait=0)
    with pytest.raises(approval.Unknown):
        refund(5)
    assert ran == []


def test_a_refused_start_is_raised(served, through_proxy):
    def meddle(route, forward):
        if route == "start":
            (served.folder / "APPROVAL.md").write_text("edited")
        return forward()

    refund, ran = gated(through_proxy(meddle))
    with pytest.raises(approval.Pending):
        gated(through_proxy(meddle), wait=0)[0](5)
    served.grant(served.request())
    with pytest.raises(approval.Refused, match="policy-"):
        refund(5)
    assert ran == []


def test_a_grant_or_an_edit_that_lapsed_is_asked_for_again(served, gate):
    served.attest({"spend_within": "1s"})
    refund, ran = gated(gate, wait=0)
    for nth, decide in enumerate([served.grant, lambda request: served.edit(request, cents=1)]):
        with pytest.raises(approval.Pending) as pending:
            refund(5)
        decide(served.request("5", nth))
        eventually(lambda: gate.wait(pending.value.action.key, 0).state == "expired")
    served.attest()
    with pytest.raises(approval.Pending):
        refund(5)
    served.grant(served.request("5", 2))
    assert (refund(5), ran) == (5, [5])


def test_cancelling_leaves_a_request_standing_and_a_running_function_unknown(served, gate):
    async def story():
        running = asyncio.Event()

        @gate.function("financial.refund")
        async def refund(cents: int) -> None:
            running.set()
            await asyncio.sleep(600)

        waiting = asyncio.create_task(refund(5))
        request = await asyncio.to_thread(served.request)
        waiting.cancel()
        await asyncio.wait([waiting])
        served.grant(request)
        await asyncio.sleep(0.5)
        assert waiting.cancelled() and served.outcomes() == {}

        resumed = asyncio.create_task(refund(5))
        await running.wait()
        resumed.cancel()
        await asyncio.wait([resumed])
        assert resumed.cancelled() and served.outcomes() == {"started": 1, "indeterminate": 1}

    asyncio.run(story())


def test_cancelling_during_the_start_records_that_nothing_happened(served, through_proxy):
    started, cancelled = threading.Event(), threading.Event()

    def meddle(route, forward):
        answer = forward()
        if route == "start":
            started.set()
            cancelled.wait()
        return answer

    @through_proxy(meddle).function("read.web")
    async def fetch() -> None:
        pytest.fail("it ran")

    async def story():
        task = asyncio.create_task(fetch())
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(story())
    cancelled.set()
    eventually(lambda: served.outcomes() == {"started": 1, "failed": 1})


def test_many_waits_hold_up_no_other_call(served, gate):
    @gate.function("financial.refund")
    async def refund(cents: int) -> int:
        return cents

    async def story():
        calls = [asyncio.create_task(refund(cents)) for cents in range(100, 140)]
        served.grant(await asyncio.to_thread(served.request, "139"))
        assert await asyncio.wait_for(calls[-1], 20) == 139

    asyncio.run(story())


def test_what_would_run_outside_the_gate_is_refused(served, gate):
    def generator():
        yield

    with pytest.raises(TypeError, match="generator"):
        gate.function("read.web")(generator)
    with pytest.raises(TypeError, match="name the class"):
        gate.tool(generator)
    with pytest.raises(approval.Failed, match="coroutine"):
        gated(gate, "read.web", lambda: asyncio.sleep(0))[0](5)
    assert served.outcomes() == {"started": 1, "failed": 1}
