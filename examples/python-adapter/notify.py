#!/usr/bin/python3 -I
"""A plug-in that posts an approved text. Try `approval adapter test --strict notify.py`."""

import json
import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

MANIFEST: Json = {
    "name": "notify",
    "classes": ["communicate.notification"],
    "methods": ["validate", "precheck"],
    "credentials": [
        {"name": "notify.url", "description": "Where to post", "secret": False},
        {"name": "notify.token", "description": "A bearer token", "secret": True},
    ],
}


class AdapterError(Exception):
    """Set `unknown` unless there was certainly no effect."""

    def __init__(self, code: str, message: str, *, unknown: bool = False) -> None:
        self.error = {"code": f"notify-{code}", "message": message, "unknown": unknown}


def answer(request: Json) -> Json | None:
    match request:
        case {"protocol": 1, "method": "manifest"}:
            return MANIFEST
        case {"protocol": 1, "method": "validate"}:
            validate(request["payload"])
        case {"protocol": 1, "method": "precheck"}:
            destination(request["credentials"]["notify.url"])
        case {"protocol": 1, "method": "act"}:
            key = request["idempotency_key"]
            post(request["payload"]["text"], key, request["credentials"])
            return {"provider_ref": key}
        case _:
            raise AdapterError("bad-request", "this program speaks protocol 1")
    return None


def validate(payload: object) -> None:
    match payload:
        case {"text": str(), **others} if not others:
            return
    raise AdapterError("payload-invalid", 'send {"text": "..."} and nothing else')


def destination(address: str) -> tuple[HTTPConnection, str]:
    url = urlsplit(address)
    target = f"{url.path}?{url.query}" if url.query else url.path
    if url.scheme == "https":
        return HTTPSConnection(url.netloc, timeout=30), target
    if (url.scheme, url.hostname) == ("http", "127.0.0.1"):
        return HTTPConnection(url.netloc, timeout=30), target
    raise AdapterError("config-invalid", "notify.url must start with https://")


def post(text: str, key: str, credentials: dict[str, str]) -> None:
    connection, target = destination(credentials["notify.url"])
    headers = {
        "Authorization": f"Bearer {credentials['notify.token']}",
        "Content-Type": "text/plain; charset=utf-8",
        "Idempotency-Key": key,
    }
    # Connecting first tells "nothing left" from "no answer came".
    try:
        connection.connect()
    except OSError as error:
        raise AdapterError("unreachable", str(error)) from error
    try:
        connection.request("POST", target, text.encode(), headers)
        status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        raise AdapterError("no-answer", str(error), unknown=True) from error
    if status // 100 != 2:
        refused = status // 100 == 4 and status not in (408, 409)
        raise AdapterError(str(status), f"the answer was {status}", unknown=not refused)


if __name__ == "__main__":
    reply: Json
    try:
        reply = {"ok": answer(json.load(sys.stdin.buffer))}
    except AdapterError as failure:
        reply = {"error": failure.error}
    json.dump({"protocol": 1, **reply}, sys.stdout)
