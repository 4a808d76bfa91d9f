"""What the approver is shown is what the function gets."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum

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
        "items": [{"price": "1.10", "tags": sorted(tags)}],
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


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (SecretStr, SecretStr("hunter2")),
        (Hiding, Hiding(to="eve")),
        (Address, Flat(postCode="N1", door="b")),
        (float, float("nan")),
        (int, "5"),
        (object, object()),
    ],
)
def test_an_argument_that_cannot_be_shown_whole_is_refused(served, gate, kind, value):
    @gate.tool("read.web")
    def send(what: kind):
        return what

    with pytest.raises(TypeError, match="`what` cannot be shown whole"):
        send(value)
    assert served.events("task.registered") == []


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
