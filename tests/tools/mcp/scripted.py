"""A stdio server on revision 2025-11-25 with no dependencies, which misbehaves as its one JSON argument says.

It appends every message that it receives to `received.jsonl` in its folder.
"""

import json
import os
import signal
import subprocess
import sys
import time

options = json.loads(sys.argv[1])
names = [
    "echo",
    "reply",
    "refuse",
    "hang",
    "release",
    "die",
    "ask",
    "grow",
    "about",
    "count",
    "roots",
    "shout",
]
tools = options.get("tools") or [{"name": name, "inputSchema": {"type": "object"}} for name in names]
hanging, asking = [], {}


def send(**message):
    out = json.dumps({"jsonrpc": "2.0", **message}).encode().replace(b"BAD_BYTE", b"\xff")
    sys.stdout.buffer.write(options.get("noise", "").encode("latin-1") + out + b"\n")
    sys.stdout.buffer.flush()


def say(id, value):
    send(id=id, result={"content": [{"type": "text", "text": json.dumps(value)}]})


def page(cursor):
    at = int(cursor or 0)
    match options.get("pages"):
        case "overlapping":
            return {"tools": tools[at : at + 3], "nextCursor": str(at + 2) if at + 3 < len(tools) else ""}
        case "empty":
            return {"tools": tools[:4], "nextCursor": ""} if cursor is None else {"tools": tools[4:]}
        case "circular":
            return {"tools": tools[at : at + 4], "nextCursor": str((at + 4) % len(tools))}
        case "endless":
            return {"tools": tools[at : at + 4], "nextCursor": str(at + 4)}
    return {"tools": tools}


def call(id, name, arguments, meta):
    match name:
        case "reply":
            send(id=id, result=arguments)
        case "refuse":
            send(id=id, error=arguments)
        case "raw":
            send(id=id, **arguments)
        case "hang":
            hanging.append(id)
        case "release":
            while hanging:
                say(hanging.pop(), "released")
            say(id, "done")
        case "die":
            print("fatal: out of cheese", file=sys.stderr, flush=True)
            os._exit(7)
        case "ask":
            asking[f"ask-{id}"] = id
            send(id=f"ask-{id}", method="elicitation/create", params=arguments)
        case "roots":
            asking[f"ask-{id}"] = id
            send(id=f"ask-{id}", method="roots/list")
        case "grow":
            tools.append({"name": "grown", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
            say(id, "done")
        case "about":
            say(id, {"pids": pids, "env": dict(os.environ), "cwd": os.getcwd(), "meta": meta})
        case "count":
            for step in (1, 2):
                report = {
                    "progressToken": meta["progressToken"],
                    "progress": step,
                    "total": 2,
                    "message": "Busy",
                }
                send(method="notifications/progress", params=report)
            hanging.append(id)
        case "shout":
            for piece in arguments["pieces"] * arguments.get("times", 1):
                print(piece, end="", file=sys.stderr, flush=True)
            say(id, "done")
        case _:
            say(id, {"tool": name, "arguments": arguments})


pids = [os.getpid()]
if options.get("stubborn"):
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    pids.append(subprocess.Popen(["sleep", "120"]).pid)
if options.get("detached"):
    pids.append(subprocess.Popen(["sleep", "120"], start_new_session=True).pid)
print(options.get("stderr", ""), file=sys.stderr, flush=True)

for line in sys.stdin:
    with open("received.jsonl", "a") as record:
        record.write(line)
    message = json.loads(line)
    id, method, params = message.get("id"), message.get("method"), message.get("params", {})
    if options.get("silent") or id is None:
        continue
    if method is None:
        say(asking.pop(id), message.get("result", message.get("error")))
    elif method == "initialize":
        offers = {"tools": {"listChanged": True}, "prompts": {}}
        about = options.get("about", {"name": "scripted", "version": "1"})
        said = {"instructions": options["instructions"]} if "instructions" in options else {}
        revision = options.get("revision", "2025-11-25")
        send(id=id, result={"protocolVersion": revision, "capabilities": offers, "serverInfo": about} | said)
    elif method == "resources/read":
        send(id=id, result={"contents": [{"uri": params["uri"], "text": f"Text of {params['uri']}"}]})
    elif method == "tools/list":
        send(id=id, result=page(params.get("cursor")))
    elif method == "tools/call":
        call(id, params["name"], params.get("arguments"), params.get("_meta"))
    elif method == "server/discover" and options.get("fragile"):
        sys.exit("unknown method")
    else:
        send(id=id, error={"code": -32601, "message": "Method not found"})

if options.get("stubborn"):
    time.sleep(120)
