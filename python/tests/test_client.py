"""`do`, `wait` and `withdraw`, and where the key may go."""

import asyncio
import json
import time
import traceback
from types import SimpleNamespace

import pytest
from conftest import free_port

import approval

KEY = "apk_secret"


@pytest.fixture(params=["sync", "async"])
def client(request, served):
    if request.param == "sync":
        return approval.Client(served.url, served.key)
    gate = approval.AsyncClient(served.url, served.key)

    def blocking(method):
        return lambda *args, **kwargs: asyncio.run(method(*args, **kwargs))

    return SimpleNamespace(do=blocking(gate.do), wait=blocking(gate.wait), withdraw=blocking(gate.withdraw))


@pytest.fixture
def paid(served, listen):
    """What the provider behind the adapter `refund` was asked for. It refuses 13 cents, and hangs up on 14."""
    paid = []

    def provider(_, body):
        paid.append(cents := json.loads(body)["cents"])
        return {13: (400, b"{}"), 14: None}.get(cents, (200, b'{"id": "re_1"}'))

    payload = {"properties": {"cents": {"type": "integer"}}, "required": ["cents"]}
    refund = {"class": "financial.refund", "request": f"POST {listen(provider)}/refunds", "payload": payload}
    served.attest({"http": {"refund": refund | {"body": "json", "reference": "id"}}})
    return paid


def test_an_action_outlasts_a_restart_and_is_done_once(served, client, paid, background):
    doing = background(client.do, "refund", {"cents": 5}, summary="Late parcel", cost_usd="0.05")
    request = served.request()
    served.restart()
    served.grant(request, "--note", "Fine")
    done = doing.result()
    assert (done.state, done.note, done.provider_ref) == ("executed", "Fine", "re_1")
    assert client.do("refund", {"cents": 5}).key == done.key == client.wait(done.id).key
    assert paid == [5]
    with approval.scope("another ticket"), pytest.raises(approval.Pending):
        client.do("refund", {"cents": 5}, wait=0)


def test_each_way_not_to_be_done_is_its_own_error(served, client, paid):
    def error(cents):
        with pytest.raises(approval.ActionError) as raised:
            client.do("refund", {"cents": cents}, key=f"refund-{cents}", wait=0)
        return raised.value

    assert {type(error(cents)) for cents in (12, 13, 14)} == {approval.Pending}
    served.reject(served.request("12"), "Not this one")
    for cents in (13, 14):
        served.grant(served.request(str(cents)), "--note", f"Try {cents}")
        client.wait(f"refund-{cents}")
    assert [(type(it), it.note) for it in map(error, (12, 13, 14))] == [
        (approval.Rejected, "Not this one"),
        (approval.Failed, "Try 13"),
        (approval.Unknown, "Try 14"),
    ]
    assert paid == [13, 14]
    with pytest.raises(approval.Refused) as refused:
        client.do("refund", {"cents": "many"})
    assert refused.value.code == "payload-invalid"
    with pytest.raises(approval.Refused, match="already-decided"):
        client.withdraw("refund-12")


def test_a_request_is_waited_for_and_withdrawn(served, client, paid, background):
    doing = background(client.do, "refund", {"cents": 5})
    key = served.request()["action_key"]
    assert client.wait(key, 0.1).waiting
    withdrawn = client.withdraw(key, "Solved otherwise")
    assert (withdrawn.state, withdrawn.note) == ("withdrawn", "Solved otherwise")
    assert client.withdraw(key).seq == withdrawn.seq
    assert isinstance(doing.exception(), approval.Lapsed)
    assert paid == []


def test_a_refusal_that_comes_before_the_whole_body_is_heard(served):
    with pytest.raises(approval.Refused, match="agent-key-invalid"):
        approval.Client(served.url, KEY).do("email", "x" * (15 << 20))


def test_only_a_server_that_was_reached_is_waited_for(served):
    began = time.monotonic()
    with pytest.raises(approval.Unreachable):
        approval.Client(f"http://127.0.0.1:{free_port()}", KEY).wait("a")
    assert time.monotonic() - began < 10

    gate = approval.Client(served.url, served.key, patience=0.5)
    with pytest.raises(approval.Refused):
        gate.wait("a")
    served.kill()
    began = time.monotonic()
    with pytest.raises(approval.Unreachable):
        gate.wait("a", 0)
    assert time.monotonic() - began >= 0.5
    served.start()


# Making a client sends nothing.
def test_plain_http_is_for_loopback_unless_it_is_allowed(monkeypatch):
    for url in ["http://127.0.0.1:1", "http://[::1]:1/gate/", "http://LOCALHOST", "https://gate.example\n"]:
        approval.Client(url, KEY)
    for url in ["http://gate.example", "http://192.0.2.1", "http://localhost.example", "http://127.0.0.1.example"]:
        monkeypatch.setenv("APPROVAL_ALLOW_HTTP", "0")
        with pytest.raises(ValueError, match="APPROVAL_ALLOW_HTTP"):
            approval.Client(url, KEY)
        monkeypatch.setenv("APPROVAL_ALLOW_HTTP", "1")
        approval.Client(url, KEY)


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (KEY, KEY),
        ("http://me:secret@127.0.0.1", KEY),
        ("http://127.0.0.1/?key=secret", KEY),
        ("http://127.0.0.1:secret", KEY),
        ("ftp://secret", KEY),
        ("http://127.0.0.1", "apk_secret\nX: y"),
        ("http://127.0.0.1", ""),
    ],
)
def test_a_bad_address_or_key_is_refused_unquoted(url, key):
    with pytest.raises(ValueError, match="APPROVAL_") as raised:
        approval.Client(url, key, allow_http=True)
    assert "secret" not in str(raised.value)


def test_no_redirect_or_proxy_is_followed_and_no_strangers_answer_is_quoted(listen, monkeypatch):
    reached = []
    elsewhere = listen(lambda request, _: reached.append(request.path))
    monkeypatch.setenv("http_proxy", elsewhere)
    monkeypatch.setenv("no_proxy", "")

    def redirect(request, _):
        return 307, request.headers["Authorization"].encode(), ("Location", elsewhere)

    def babble(request, _):
        request.wfile.write(f"{request.headers['Authorization']}\r\n".encode())

    for answer in (redirect, babble):
        with pytest.raises(approval.Unreachable) as raised:
            approval.Client(listen(answer), KEY, patience=0).wait("a", 0)
        assert KEY not in "".join(traceback.format_exception(raised.value))
    assert reached == []
