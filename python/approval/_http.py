"""One exchange with the server. `http.client` follows no redirect and reads no proxy variable."""

import ipaddress
import json
import os
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ._errors import Refused, Unreachable

T = TypeVar("T")

CONNECT_SECONDS = 5
# The server holds a call for up to 25 seconds.
ANSWER_SECONDS = 40
# A large body is allowed this slow a line.
BYTES_A_SECOND = 256 << 10
# An edited payload and an adapter's detail.
MAX_ANSWER_BYTES = 32 << 20
OUTAGES = ("store-unreachable", "append-failed", "log-torn-tail")


class Server:
    """No message quotes the key, an address that may hold a secret, or a stranger's answer."""

    def __init__(self, url: str | None, key: str | None, allow_http: bool | None) -> None:
        url = (os.environ.get("APPROVAL_URL", "") if url is None else url).strip().rstrip("/")
        key = (os.environ.get("APPROVAL_AGENT_KEY", "") if key is None else key).strip()
        if not is_address(url):
            raise ValueError(
                "APPROVAL_URL must be like https://gate.example.org or http://127.0.0.1:4681, with no user or query"
            )
        if not is_one_word(key):
            raise ValueError("APPROVAL_AGENT_KEY is not a key; use the line that `approval agent add NAME` printed")
        self._url, self._key = urlsplit(url), key
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        allow_http = os.environ.get("APPROVAL_ALLOW_HTTP") == "1" if allow_http is None else allow_http
        if not (self._tls or allow_http or is_loopback(self._url.hostname or "")):
            raise ValueError(
                "APPROVAL_URL would send the key unencrypted to another machine; "
                "use https, or on a network that you trust set APPROVAL_ALLOW_HTTP=1"
            )
        # Only such a server is waited for, so that a wrong address fails at once.
        self.was_reached = False

    def post(self, route: str, body: Mapping[str, object], read: Callable[[Any], T]) -> T:
        """`read` takes the answer's JSON, and raises if it is not the server's."""
        status, answer = self._exchange(route, json.dumps(body, ensure_ascii=False, allow_nan=False).encode())
        try:
            if status == 200:
                result, self.was_reached = read(json.loads(answer)), True
                return result
            error = json.loads(answer)["error"]
            refused = Refused(error["code"], error["message"])
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            # How a proxy says that the server is away.
            self.was_reached |= status in (502, 504)
            why = f"status {status}, and not as `approval serve` answers"
            raise self._unreachable(why, may_pass=status >= 500) from None
        self.was_reached = True
        raise Unreachable(refused.message) if refused.code in OUTAGES else refused

    def _exchange(self, route: str, body: bytes) -> tuple[int, bytes]:
        host, headers = self._url.netloc, {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        connection = (
            HTTPSConnection(host, timeout=CONNECT_SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(host, timeout=CONNECT_SECONDS)
        )
        try:
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(ANSWER_SECONDS + len(body) / BYTES_A_SECOND)
                # A refusal can come before the whole body has gone.
                with suppress(ConnectionError):
                    connection.request("POST", f"{self._url.path}/v1/{route}", body, headers)
                response = connection.getresponse()
                return response.status, response.read(MAX_ANSWER_BYTES)
        except OSError as error:
            self.was_reached |= isinstance(error, ConnectionResetError)
            raise self._unreachable(str(error), may_pass=not isinstance(error, ssl.SSLError)) from None
        except HTTPException as error:
            raise self._unreachable(type(error).__name__, may_pass=False) from None

    def _unreachable(self, why: str, may_pass: bool) -> Unreachable:
        advice = "Check that APPROVAL_URL has the scheme and the port that `approval serve` prints for agents."
        if self.was_reached:
            advice = "Repeat the same call later."
        elif may_pass:
            advice += " If so, repeat the same call once the server is up."
        return Unreachable(f"No answer from the gate at {self._url.geturl()} ({why}). {advice}")


def is_one_word(text: str) -> bool:
    return bool(text) and all("!" <= character <= "~" for character in text)


def is_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_plain = is_one_word(text) and not any(mark in text for mark in "@?#\\")
        return is_plain and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
