"""Drives both MCP verbs and `/mcp` with the official client, through a grant and a rejection.

It runs in a workspace, with the human's environment, and reads its job from stdin.
"""

import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

JOB = json.load(sys.stdin)
MODE = "auto" if JOB["revision"] >= "2026" else "legacy"


async def main():
    with anyio.fail_after(300):
        scenes = {"stdio": drive_stdio, "http": drive_http, "wall": drive_wall}
        await scenes[JOB["scene"]]()


async def drive_stdio():
    async with connect("serve", "--wait", "2m") as client:
        await drive_server(client)
    await drive_proxy()


async def drive_http():
    async with over_http(0) as client, over_http(1) as other:
        key = await drive_server(client)
        unseen = await other.call_tool("status", {"action_key": key})
        assert unseen.structured_content["code"] == "action-not-registered", unseen


async def drive_wall():
    async with over_http(0) as client:
        names = await tool_names(client)
        assert "notes__deploy" in names and "notes__destroy" not in names, names
        found = await client.call_tool("notes__look", {"text": "found"})
        assert found.content[0].text == "found", found

        deploy = {"text": "deployed", "id": found.structured_content["id"]}
        done = await decided("grant", client.call_tool("notes__deploy", deploy))
        assert not done.is_error and done.content[0].text == "deployed", done
        key = requests()[-1]["action_key"]
        fetched = await client.call_tool("wait", {"action_key": key})
        assert fetched.structured_content == done.structured_content, fetched

        for answer, words in [
            (decided("reject", client.call_tool("notes__deploy", {})), "not this one"),
            (client.call_tool("notes__post", {"text": 7}), "payload-invalid"),
            (client.call_tool("notes__post", {"text": "fail"}), "the tool failed"),
            (client.call_tool("notes__post", {"text": "die"}), "may have happened"),
        ]:
            result = await answer
            assert result.is_error and words in result.content[0].text, result


async def drive_server(client):
    assert client.protocol_version == JOB["revision"]
    assert await tool_names(client) == {"email", "status", "wait", "withdraw"}

    mail = {"payload": JOB["mail"]}
    sent = await decided("grant", client.call_tool("email", mail))
    assert not sent.is_error and sent.structured_content["done"], sent
    again = await client.call_tool("email", mail)
    assert again.structured_content["state"] == "executed", again

    other = {"payload": JOB["mail"] | {"subject": "Another"}}
    refused = await decided("reject", client.call_tool("email", other))
    assert refused.is_error and "not this one" in refused.content[0].text, refused
    return sent.structured_content["action_key"]


async def drive_proxy():
    run("git", "init", "--initial-branch=main", "repo")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    run("git", "-C", "repo", *author, "commit", "--allow-empty", "-m", "First")
    repo = {"repo_path": str(Path("repo").resolve())}
    server = ["mcp-server-git", "-r", "repo"]

    async with connect("proxy", "--wait", "2m", "--", *server) as client:
        assert client.protocol_version == JOB["revision"]
        assert {"git_status", "git_commit"} <= await tool_names(client)
        for _ in range(2):
            status = await client.call_tool("git_status", repo)
            assert "On branch main" in status.content[0].text, status

        def branch(name):
            return client.call_tool("git_create_branch", repo | {"branch_name": name})

        made = await decided("grant", branch("granted"))
        assert not made.is_error, made
        refused = await decided("reject", branch("rejected"))
        assert refused.is_error and "not this one" in refused.content[0].text, refused

    branches = run("git", "-C", "repo", "branch", "--format=%(refname:short)")
    assert branches.split() == ["granted", "main"], branches


def connect(*arguments):
    server = StdioServerParameters(
        command=JOB["approval"], args=["mcp", *arguments], env=JOB["agent"]
    )
    return Client(server, mode=MODE)


@asynccontextmanager
async def over_http(agent):
    headers = {"Authorization": f"Bearer {JOB['keys'][agent]}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        transport = streamable_http_client(JOB["url"], http_client=http)
        async with Client(transport, mode=MODE) as client:
            yield client


async def tool_names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


async def decided(verb, call):
    """Awaits a call while a human answers the request that it files."""
    earlier = len(requests())

    async def human():
        while len(requests()) == earlier:
            await anyio.sleep(0.05)
        request = requests()[-1]
        flags = {
            "grant": ["--payload-hash", request["payload"]["payload_hash"]],
            "reject": ["--note", "not this one"],
        }
        await anyio.run_process(
            [JOB["approval"], verb, request["action_key"], *flags[verb]]
        )

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(human)
        return await call


def requests():
    finished_lines = Path(".approval/log/events.jsonl").read_bytes().split(b"\n")[:-1]
    records = map(json.loads, finished_lines)
    return [record for record in records if record["event"] == "approval.requested"]


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


anyio.run(main)
