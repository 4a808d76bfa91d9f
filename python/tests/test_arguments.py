"""What the approver is shown is what the function gets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import TypedDict

import pytest
from pydantic import BaseModel, Field, SecretStr

import approval


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    post_code: str = Field(alias="postCode")
    floor: int = 0


@dataclass
class Item:
    price: Decimal
    tags: set[str]


def test_an_edit_comes_back_as_the_declared_types(served, gate, background):
    @gate.function("ops.ship", name="orders.ship", ignore=["db"])
    def ship(db: "Unimported", to: Address, /, *items: Item, on: "date", speed: Speed = Speed.SLOW, **more: float):  # noqa: F821
        return db, to, items, on, speed, more

    db, tags = object(), set("hgfedcba")
    shipping = background(ship, db, Address(postCode="N1"), Item(Decimal("1.10"), tags), on=date(2030, 1, 2), kg=2.0)
    request = served.request()
    shown = {
        "to": {"post_code": "N1", "floor": 0},
        "items": [{"price": "1.1", "tags": sorted(tags)}],
        "on": "2030-01-02",
        "speed": "slow",
        "more": {"kg": 2},
    }
    assert served.payload(request) == {"function": "orders.ship", "arguments": shown}
    served.edit(request, to={"post_code": "E2"}, items=[{"price": "2", "tags": ["x"]}], on="2030-03-04", speed="fast")
    edited = (db, Address(postCode="E2"), (Item(Decimal(2), {"x"}),), date(2030, 3, 4), Speed.FAST, {"kg": 2.0})
    assert shipping.result() == edited


@pytest.mark.parametrize("to", ["London", {"post_code": "N1", "dry_run": True}])
def test_an_edit_that_does_not_fit_fails_without_running(served, gate, background, to):
    @gate.function("ops.ship")
    def ship(to: Address):
        return to

    shipping = background(ship, Address(postCode="N1"))
    served.edit(served.request(), to=to)
    with pytest.raises(approval.Failed, match="the approver's `to`"):
        shipping.result()
    assert served.outcomes() == {"started": 1, "failed": 1}


def test_a_change_while_it_waits_does_not_reach_the_function(served, gate, background):
    @gate.function("communicate.chat")
    def notify(people: list[str]):
        return people

    people = ["ana"]
    notifying = background(notify, people)
    request = served.request()
    people.append("eve")
    served.grant(request)
    assert notifying.result() == ["ana"]


class Hiding(BaseModel):
    to: str = Field("ana", exclude=True)


class Flat(Address):
    door: str


class Line(TypedDict):
    count: int


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        (SecretStr, SecretStr("hunter2"), "SecretStr"),
        (list[str], (SecretStr("hunter2"),), "SecretStr"),
        (Hiding, Hiding(to="eve"), "Hiding"),
        (float, float("nan"), "NaN"),
        (dict, {"a": [float("inf")]}, "NaN"),
        (bytes, b"\xff", "UTF-8"),
        (str, "\udcff", "UTF-8"),
        (Iterable[int], (n for n in [1]), "generator"),
        (object, object(), "object"),
        (dict, {1: "a", "1": "b"}, "keys"),
    ],
)
def test_an_argument_that_cannot_be_shown_whole_is_refused(served, gate, kind, value, cause):
    def send(what: kind):
        return what

    with pytest.raises(TypeError, match=f"`what` cannot be shown whole.*{cause}"):
        gate.function("read.web")(send)(value)
    told = gate.tool("read.web")(send)(value)
    assert cause in told and "hunter2" not in told
    assert served.events("task.registered") == []


@pytest.mark.parametrize(
    ("kind", "value", "shown"),
    [
        (Decimal, 0, "0"),
        (Decimal, Decimal("500.00"), "500"),
        (list[str], (), []),
        (Sequence[int], (1, 2), [1, 2]),
        (Iterable[int], [1, 2], [1, 2]),
        (str | Path, Path("/a"), "/a"),
        (list[Line] | None, [{"count": 1}], [{"count": 1}]),
        (dict, {"on": date(2030, 1, 2)}, {"on": "2030-01-02"}),
        (Address, Flat(postCode="N1", door="b"), {"post_code": "N1", "floor": 0, "door": "b"}),
        (int, 1234567890123456789, "1234567890123456789"),
    ],
)
def test_an_ordinary_argument_is_shown_and_arrives_as_it_was(served, gate, kind, value, shown):
    @gate.function("read.web")
    def send(what: kind = value):
        return what

    assert repr(send()) == repr(value)
    assert served.payload(served.events("execution.started")[0])["arguments"] == {"what": shown}


def test_equal_values_are_one_action(gate):
    @gate.function("read.web")
    def pay(amounts: list[Decimal], at: datetime):
        return str(amounts[0]), at.hour

    assert pay([Decimal("5.0")], datetime.fromisoformat("2030-01-01T11:00+01:00")) == ("5.0", 11)
    with pytest.raises(approval.AlreadyDone):
        pay([Decimal("5.00")], datetime.fromisoformat("2030-01-01T10:00Z"))


def test_an_edit_keeps_long_ids_and_field_defaults(served, gate, background):
    @gate.function("ops.post")
    def post(channel: int, more: dict, to: Iterable[int], times: int = Field(3, gt=0)):
        return channel, more, list(to), times

    posting = background(post, 2**60 + 1, {"user": 2**60 + 2, "text": "a"}, [1])
    served.edit(served.request(), channel=str(2**60 + 3), more={"user": str(2**60 + 2), "text": "b"}, to=[2])
    assert posting.result() == (2**60 + 3, {"user": 2**60 + 2, "text": "b"}, [2], 3)


@pytest.mark.parametrize("edit", [{"cents": -77000}, {"cents": True}, {"line": {"count": True}}, {"line": {}}])
def test_an_edit_is_held_to_what_the_function_declares(served, gate, background, edit):
    @gate.function("financial.refund")
    def refund(line: Line, cents: int = Field(..., gt=0, le=10000)):
        return cents

    refunding = background(refund, {"count": 2}, 77)
    served.edit(served.request(), **edit)
    with pytest.raises(approval.Failed, match="does not fit"):
        refunding.result()


def test_a_method_can_take_its_scope_from_what_is_ignored(gate):
    @dataclass
    class Shop:
        name: str

        @gate.function("read.web", ignore=["self"], scope=lambda arguments: arguments["self"].name)
        def count(self, shelf: str = None):  # noqa: RUF013
            return self.name

    assert [Shop("a").count(), Shop("b").count()] == ["a", "b"]
    with pytest.raises(approval.AlreadyDone):
        Shop("a").count()
