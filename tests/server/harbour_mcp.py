"""An MCP server on standard input and output, with one tool, whose result holds a PDF."""

import base64
import json
import sys

PDF = b"%PDF-1.4\n1 0 obj <</Type /Catalog>> endobj\ntrailer <</Root 1 0 R>>\n%%EOF\n"
TOOL = {
    "name": "tide",
    "description": "Gives the tide table of a port." + " It lists each high water." * 30,
    "inputSchema": {"type": "object", "properties": {"port": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}


def result_of(method, params):
    if method == "initialize":
        info = {"serverInfo": {"name": "harbour", "version": "1"}, "capabilities": {"tools": {}}}
        return info | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/call":
        text = {"type": "text", "text": f"High water at {params['arguments']['port']} is at noon."}
        blob = base64.b64encode(PDF).decode()
        file = {"uri": "file:///tides.pdf", "mimeType": "application/pdf", "blob": blob}
        return {"content": [text, {"type": "resource", "resource": file}]}
    return {"tools": [TOOL]} if method == "tools/list" else None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params"))
            unknown = {"error": {"code": -32601, "message": "no such method"}}
            outcome = {"result": result} if result else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)
