"""Has the Python SDK refuse and then approve a risky task, on the revisions before and after `initialize` went away.

Usage: approve.py TAPPROOF. It prints a line for each call: the revision, the answer, and the task's status.
"""

import asyncio
import json
import os
import sys
from typing import Literal

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, TextContent

TASK = {
    "platform": "mock",
    "app_id": "dev.tapproof.demo",
    "steps": [{"launch_app": {}}, {"tap": {"text": "Settings", "risk": "external_side_effect"}}],
    "wait_ms": 120_000,
    "release": True,
}


async def run(mode: Literal["legacy", "auto"], approve: bool) -> None:
    async def answer(context: object, params: object) -> ElicitResult:
        return ElicitResult(action="accept", content={"approve": approve})

    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        reply = (await client.call_tool("run_task", TASK)).content[0]
        assert isinstance(reply, TextContent)
        print(client.protocol_version, approve, json.loads(reply.text)["status"])


async def main() -> None:
    for approve in (False, True):
        await run("legacy", approve)
        await run("auto", approve)


asyncio.run(main())
