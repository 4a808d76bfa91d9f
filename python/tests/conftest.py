"""A real `approval serve` on loopback, with a human at its command line and its web inbox."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import Future
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode, urlsplit

import pytest

import approval

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}

PROJECT = Path(__file__).parents[2]
BINARY = os.environ.get("APPROVAL_BINARY") or PROJECT / "target/debug/approval"
POLICY = """
```yaml approval-policy
version: "0.1"
defaults: { autonomy: manual, approval_ttl: 1h }
classes:
  read.*: { autonomy: autonomous }
  account.*: { autonomy: human-only }
```
"""


def eventually(found):
    deadline = time.monotonic() + 60
    while not (result := found()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Workspace:
    def __init__(self, home):
        self.folder = home / "work"
        self.folder.mkdir(exist_ok=True)
        self.env = {"HOME": str(home), "APPROVAL_HUMAN": "human:alice", "APPROVAL_VAULT_PASSPHRASE": "only for tests"}

    def run(self, *args):
        done = subprocess.run(
            [BINARY, "--json", *args], cwd=self.folder, env=self.env, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def attest(self, extensions=None):
        more = f"\n```yaml approval-extensions\n{json.dumps(extensions)}\n```\n" if extensions else ""
        (self.folder / "APPROVAL.md").write_text(POLICY + more)
        self.run("policy", "attest")


class Served(Workspace):
    def __init__(self, home, key):
        super().__init__(home)
        self.port, self.key = free_port(), key
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        serve = [BINARY, "serve", "--json", "--agent-port", str(self.port), "--web-port", "0"]
        self.process = subprocess.Popen(serve, cwd=self.folder, env=self.env, stdout=subprocess.PIPE)
        self.link, self.login = urlsplit(json.loads(self.process.stdout.readline())["web_url"]), None

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.communicate()

    def restart(self):
        self.kill()
        self.start()

    def events(self, kind):
        lines = (self.folder / ".approval/log/events.jsonl").read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if record["event"] == kind]

    def outcomes(self):
        return {
            kind: n
            for kind in ("started", "completed", "failed", "indeterminate")
            if (n := len(self.events(f"execution.{kind}")))
        }

    def request(self, containing="", nth=0):
        """Waits for a request whose payload has this text."""

        def matching():
            return [it for it in self.events("approval.requested") if containing in json.dumps(self.payload(it))][nth:]

        return eventually(matching)[0]

    def payload(self, request):
        return json.loads(
            next(self.folder.glob(f".approval/payloads/**/{request['payload']['payload_hash']}*")).read_text()
        )

    def grant(self, request, *flags):
        self.run("grant", request["action_key"], "--payload-hash", request["payload"]["payload_hash"], *flags)

    def reject(self, request, note):
        self.run("reject", request["action_key"], "--note", note)

    def edit(self, request, **changes):
        """Approves other arguments in the web inbox."""
        if not self.login:
            headers, _ = self.browse(self.link.path, {})
            self.login = (headers["location"], headers["set-cookie"].split(";")[0])
        page, payload = f"{self.login[0]}action/{request['seq']}/edit", self.payload(request)
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.browse(page)[1]))
        payload["arguments"] |= changes
        assert "Approved as edited" in self.browse(page, hidden | {"json": json.dumps(payload)})[1]

    def browse(self, path, form=None):
        connection = HTTPConnection("127.0.0.1", self.link.port)
        headers = {
            "Host": self.link.netloc,
            "Origin": f"http://{self.link.netloc}",
            "Cookie": self.login[1] if self.login else "",
        }
        connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
        response = connection.getresponse()
        return response.headers, response.read().decode()


@pytest.fixture(scope="session")
def protected(tmp_path_factory):
    """Made once, since each step derives the vault's key. Every test gets it back as it was, in the same place."""
    home, saved = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("saved")
    workspace = Workspace(home)
    workspace.run("init")
    workspace.attest()
    workspace.run("protect")
    key = workspace.run("agent", "add", "bot")["key"]
    shutil.copytree(home, saved, dirs_exist_ok=True)
    return home, saved, key


@pytest.fixture
def served(protected):
    home, saved, key = protected
    for path in list(home.rglob("*")):
        if path.is_file():
            path.unlink()
    shutil.copytree(saved, home, dirs_exist_ok=True)
    served = Served(home, key)
    yield served
    served.kill()


@pytest.fixture
def gate(served):
    return approval.Client(served.url, served.key)


@pytest.fixture
def background():
    """Runs the agent while the test plays the human. A test that fails does not wait for it."""

    def submit(function, *args, **kwargs):
        future = Future()

        def run():
            try:
                future.set_result(function(*args, **kwargs))
            except Exception as error:  # noqa: BLE001
                future.set_exception(error)

        Thread(target=run, daemon=True).start()
        return future

    return submit


@pytest.fixture
def listen():
    """Starts an HTTP server on loopback. `answer(request, body)` gives the status and the body, or `None` to hang up."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                if reply := answer(self, self.rfile.read(int(self.headers["Content-Length"]))):
                    self.send_response(reply[0])
                    for header in [("Content-Length", len(reply[1])), *reply[2:]]:
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(reply[1])

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def through_proxy(served, listen):
    """A client whose calls pass through `meddle(route, forward)`."""

    def connect(meddle, **options):
        def answer(request, body):
            def forward():
                connection = HTTPConnection("127.0.0.1", served.port)
                connection.request("POST", request.path, body, {"Authorization": request.headers["Authorization"]})
                response = connection.getresponse()
                return response.status, response.read()

            return meddle(request.path.removeprefix("/v1/"), forward)

        return approval.Client(listen(answer), served.key, **options)

    return connect
