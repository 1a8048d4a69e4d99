#!/usr/bin/env python3
"""Drives the mock phone through `tapproof mcp`: look, act on a ref, get proof.

pip install 'mcp>=2,<3'
python3 mcp_client.py [PATH_TO_TAPPROOF]
"""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def call(client: Client, tool: str, **arguments: object) -> str:
    async def progress(progress: float, total: float | None, message: str | None) -> None:
        print(f"  {message}")

    result = await client.call_tool(tool, arguments, progress_callback=progress)
    return next(block.text for block in result.content if isinstance(block, TextContent))


async def task(client: Client, tool: str, **arguments: object) -> Any:
    """The task's verdict, however long it takes."""
    reply = json.loads(await call(client, tool, platform="mock", **arguments))
    while "next" in reply:
        reply = json.loads(await call(client, "get_task", task_id=reply["task_id"], wait_ms=20_000))
    if "task_id" not in reply:
        raise RuntimeError(reply["error"]["message"])
    return reply.get("result", reply)


async def main(tapproof: str) -> bool:
    async with Client(StdioServerParameters(command=tapproof, args=["mcp"], env=dict(os.environ))) as client:
        await task(client, "run_task", app_id="dev.tapproof.demo", steps=[{"launch_app": {}}, {"tap": "Settings"}])

        screen = await call(client, "observe")
        print(screen)
        switch = next(line.split()[0] for line in screen.splitlines() if "switch" in line)

        verdict = await task(client, "click_and_assert", target={"ref": switch}, all=["Dark mode is On"])
        print(json.dumps(verdict, indent=2))
        print(f"As a plan for CI: tapproof report {verdict['task_id']} --format plan")
        return bool(verdict["verified"])


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "tapproof")) else 1)
