#!/usr/bin/env python3
"""An agent that has a mail sent through `approval serve`. It holds no credential but its own key.

    APPROVAL_URL=http://127.0.0.1:4681 APPROVAL_AGENT_KEY=apk_... agent.py FROM TO

Running it again joins the same request, so the mail goes at most once.
"""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from typing import Any


def call(route: str, **body: object) -> Any:
    url = f"{os.environ['APPROVAL_URL'].rstrip('/')}/v1/{route}"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['APPROVAL_AGENT_KEY']}")
    try:
        with urllib.request.urlopen(request, timeout=40) as response:
            return json.load(response)
    except urllib.error.HTTPError as refused:
        if refused.code >= 500:
            raise
        sys.exit(f"refused: {refused.read().decode()}")


sender, recipient = sys.argv[1:]
mail = {"from": sender, "to": [recipient], "subject": "Hello", "body": "An agent wrote this, and the gate let it through.\n"}
report = call("propose", adapter="email", payload=mail, summary="Say hello")
key = report["action"]["action_key"]

while report["waiting"]:
    try:
        report = call("wait", action_key=key, timeout_ms=25_000)
    except OSError:  # The server is restarting, and the request is in its log.
        time.sleep(1)

action = report["action"]
print(key, action["state"], action["note"] or "", action.get("problem", {}).get("message", ""))
sys.exit(action["state"] != "executed")
