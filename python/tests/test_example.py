"""The framework's example, as a user runs it. The release check runs this against the installed wheel."""

import subprocess
import sys
from pathlib import Path

from conftest import PROJECT

import approval


def test_the_support_agent_refunds_what_was_approved_once(served):
    command = [sys.executable, PROJECT / "examples/python-agent/support.py", "ticket-1"]
    package = Path(approval.__file__).parents[1]
    env = {"APPROVAL_URL": served.url, "APPROVAL_AGENT_KEY": served.key, "PYTHONPATH": package}
    first = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
    served.edit(served.request(), charge="ch_1", cents=250)
    assert "Refunding 250 cents of ch_1" in first.communicate()[0]
    again = subprocess.check_output(command, env=env, text=True)
    assert "already done" in again and "Refunding" not in again
