"""A server on the Python SDK 1.x, which refuses server/discover with -32602. It notes each start in a file."""

import pathlib
import sys

from mcp.server.fastmcp import FastMCP

with pathlib.Path(sys.argv[1], "starts").open("a") as starts:
    starts.write("started\n")

server = FastMCP("python")


@server.tool()
def python_echo(text: str) -> str:
    """Repeats a text."""
    return text


server.run()
