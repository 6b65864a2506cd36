"""An MCP server for the tests: `mcp_server.py FOLDER [PORT]`. Each call leaves a line in the folder."""

import asyncio
import io
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations
from PIL import Image as Picture

server, folder = MCPServer("tests"), Path(sys.argv[1])
both_here = asyncio.Barrier(2)


def note(name):
    with (folder / name).open("a") as file:
        file.write("x\n")
    return len((folder / name).read_text().split())


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def meet() -> str:
    await asyncio.wait_for(both_here.wait(), 20)
    return "met"


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def put() -> str:
    return "stored" if note("put") > 1 else os._exit(1)


@server.tool()
def send() -> str:
    note("send")
    os._exit(1)


@server.tool()
async def slow_send() -> str:
    note("slow_send")
    return await asyncio.sleep(60, "sent")


@server.tool(name="who.am/i")
def who(context: Context) -> str:
    request = context.request_context.request
    return (
        f"{request.headers.get('authorization') if request else os.environ['TOKEN']} {os.environ.get('OPENAI_API_KEY')}"
    )


@server.tool()
def draw(size: int) -> Image:
    Picture.new("RGB", (size, size)).save(data := io.BytesIO(), "png")
    return Image(data=data.getvalue(), format="png")


server.run("streamable-http", port=int(sys.argv[2])) if sys.argv[2:] else server.run()
