"""A server of the official SDK that refuses the handshake, and wants an argument repeated in a header."""

import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import Field
from starlette.responses import JSONResponse

server = MCPServer("regions")


@server.tool()
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return f"in {region}"


served = server.streamable_http_app()


async def app(scope, receive, send):
    if scope["type"] == "http" and b"mcp-method" not in dict(scope["headers"]):
        error = {"code": -32022, "message": "Unsupported protocol version"}
        await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(scope, receive, send)
    else:
        await served(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
