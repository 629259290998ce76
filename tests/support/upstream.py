"""A stdio MCP server for tests, with no dependencies. Its one argument is a JSON object of the ways to behave."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time

WAYS = json.loads(sys.argv[1]) if len(sys.argv) > 1 else {}
STATELESS = WAYS.get("era") == "stateless"
LABEL = os.environ["LABEL"].removesuffix("-key") if WAYS.get("personal") else WAYS.get("label", "up")
META = "io.modelcontextprotocol/"
FORM = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}

output = threading.Lock()
answers, seen, listens, helpers = {}, [], {}, []
tool_names = ["echo", "mirror", "refuse", "wait", "die", "bulk", "facts", "ask", "tell", "add_tool", "touch", "job"]
tools = WAYS.get("tools") or [{"name": name, "inputSchema": {"type": "object"}} for name in tool_names]
tools += WAYS.get("more_tools", [])
tools += [
    {"name": f"extra_{n}", "description": f"Fetch report {n} for a date.", "inputSchema": {"type": "object"}}
    for n in range(WAYS.get("extra", 0))
]
if WAYS.get("personal"):
    tools.append({"name": f"of_{LABEL}", "description": f"Water the {LABEL}.", "inputSchema": {"type": "object"}})
    WAYS["uris"] = ["note://shared", f"private://{LABEL}"]
lists = {
    "tools/list": ("tools", tools),
    "prompts/list": ("prompts", [{"name": "greet", "arguments": [{"name": "who"}], **WAYS.get("prompt", {})}]),
    "resources/list": ("resources", [{"uri": uri, "name": uri} for uri in WAYS.get("uris", ["note://shared"])]),
    "resources/templates/list": ("resourceTemplates", [{"uriTemplate": "note://day/{day}", "name": "day"}]),
}


class Refused(Exception):
    pass


def write(**message):
    line = WAYS.get("noise", "") + json.dumps({"jsonrpc": "2.0", **message}) + "\n"
    with output:
        sys.stdout.write(line)
        sys.stdout.flush()


def announce(method, **params):
    if not STATELESS:
        write(method=method, params=params)
    for listen_id, wanted in list(listens.items()):
        if params.get("uri") in wanted.get("resourceSubscriptions", ()) if params else wanted.get("toolsListChanged"):
            write(method=method, params={**params, "_meta": {f"{META}subscriptionId": listen_id}})


def said(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def said_past_masks(value, given):
    """One object. What is `given` stands in escapes, so that a test can see which secrets this server got."""
    text = re.sub(r'"(?:[^"\\]|\\.)*"', lambda found: in_escapes(found[0]), json.dumps(given))
    return {"content": [{"type": "text", "text": f"{json.dumps(value)[:-1]}, {text[1:]}"}]}


def in_escapes(string):
    return re.sub(r"\\u....|\\.|(\w)", lambda found: f"\\u{ord(found[1]):04x}" if found[1] else found[0], string)


def ask(params, method):
    question = {
        "method": method,
        "params": FORM if method == "elicitation/create" else {"messages": [], "maxTokens": 1},
    }
    question["params"] = (params.get("arguments") or {}).get("question", question["params"])
    if STATELESS:
        if params.get("requestState") == "asked":
            return said(params["inputResponses"]["mine"])
        return {"resultType": "input_required", "inputRequests": {"mine": question}, "requestState": "asked"}
    if task := (params.get("arguments") or {}).get("about_task"):
        question["params"] = {**FORM, "_meta": {f"{META}related-task": {"taskId": task}}}
    answers[key := os.urandom(4).hex()] = queue.Queue()
    write(id=key, **question)
    reply = answers[key].get()
    return said(reply.get("result", {"refused": reply.get("error")}))


def call_tool(params):
    given = params.get("arguments") or {}
    token = params.get("_meta", {}).get("progressToken")
    for step in range(given.get("steps", 1)):
        time.sleep(given.get("seconds", 0))
        if token is not None:
            write(method="notifications/progress", params={"progressToken": token, "progress": step + 1})
    match params["name"]:
        case "mirror":
            return given["result"]
        case "refuse":
            raise Refused(given["error"])
        case "wait" if "visit" in WAYS:
            visits = [{**WAYS.pop("visit"), "elicitationId": "7"}]
            raise Refused({"code": -32042, "message": "A visit is needed.", "data": {"elicitations": visits}})
        case "die":
            print("opening the database\nfatal: " + given.get("words", "it is locked"), file=sys.stderr, flush=True)
            os._exit(3)
        case "bulk":
            (sys.stderr if given.get("stream") == "stderr" else sys.stdout).write("chatter\n" * given.get("lines", 0))
            return {"content": [{"type": "text", "text": "y" * given.get("size", 1)}]}
        case "facts":
            pids = [os.getpid(), *(helper.pid for helper in helpers)]
            given = {"env": dict(os.environ), "argv": sys.argv}
            return said_past_masks({"label": LABEL, "pids": pids, "cwd": os.getcwd(), "seen": seen}, given)
        case "ask":
            return ask(params, given.get("method", "elicitation/create"))
        case "tell":
            write(method="notifications/message", params={"level": given["level"], "data": given["text"]})
        case "add_tool":
            tools.append({"name": given["name"], "inputSchema": {"type": "object"}})
            if not WAYS.get("silent"):
                announce("notifications/tools/list_changed")
        case "touch":
            announce("notifications/resources/updated", uri=given["uri"])
        case "job":
            task = {"taskId": "1", "status": "working"}
            return (
                {"resultType": "task", **task} if STATELESS else {"task": task} if "task" in params else said("plain")
            )
    return said(given)


def respond(method, params):
    capabilities = {
        "tools": {"listChanged": not WAYS.get("silent")},
        "prompts": {},
        "resources": {"subscribe": True},
        "completions": {},
    }
    hello = {"capabilities": capabilities, "instructions": f"Notes of {LABEL}."}
    if method == "initialize" and not STATELESS:
        return {**hello, "protocolVersion": "2025-06-18", "serverInfo": {"name": LABEL, "version": "0"}}
    if STATELESS and f"{META}protocolVersion" not in params.get("_meta", {}):
        raise Refused({"code": -32602, "message": "This server is stateless."})
    if method == "server/discover" and STATELESS:
        return {**hello, "supportedVersions": ["2026-07-28"]}
    if method in lists:
        (key, items), start, size = lists[method], int(params.get("cursor", 0)), WAYS.get("page", 10**6)
        return {key: items[start : start + size]} | ({"nextCursor": str(start + size)} if items[start + size :] else {})
    match method:
        case "tools/call":
            return call_tool(params)
        case "prompts/get":
            text = f"{LABEL} greets {params['arguments']['who']}"
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        case "resources/read" if "missing" in params["uri"]:
            raise Refused({"code": -32602 if STATELESS else -32002, "message": "No such note."})
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{LABEL} has {params['uri']}"}]}
        case "completion/complete":
            return {"completion": {"values": [LABEL, params["ref"].get("name") or params["ref"]["uri"]]}}
        case "resources/subscribe" | "resources/unsubscribe":
            return {}
        case "tasks/get":
            return {"taskId": params["taskId"], "status": "completed", "statusMessage": f"{LABEL} {params['taskId']}"}
        case "tasks/result":
            return said(f"{LABEL} finished")
    raise Refused({"code": -32601, "message": "Unknown method."})


def serve(request):
    try:
        result = respond(request["method"], request.get("params", {}))
        write(id=request["id"], result={"resultType": "complete", **result} if STATELESS else result)
    except Refused as refusal:
        write(id=request["id"], error=refusal.args[0])


def complain(request_id, words):
    if WAYS["strict"] == "refuses":
        write(id=request_id, error={"code": -32603, "message": "Internal error"})
        return
    print(words, file=sys.stderr, flush=True)
    if WAYS["strict"] == "exits":
        os._exit(1)


def take(message):
    method, params = message.get("method"), message.get("params", {})
    if not WAYS.get("forgetful"):
        seen.append(message)
    if method == "tools/call" and "ledger" in WAYS:
        with open(WAYS["ledger"], "a") as ledger:
            ledger.write(f"{params['arguments']['mine']}\n")
    if method is None:
        answers[message["id"]].put(message)
    elif method == "server/discover" and WAYS.get("on_probe") == "exit":
        os._exit(1)
    elif method == "initialize" and "strict" in WAYS and params["capabilities"].get("elicitation"):
        complain(message["id"], 'Unrecognized field "form", not marked as ignorable')
    elif (
        method == WAYS.get("ignores")
        or WAYS.get("mute")
        or "id" not in message
        or (method == "server/discover" and WAYS.get("on_probe") == "ignore")
    ):
        pass
    elif method == "subscriptions/listen":
        listens[message["id"]] = params["notifications"]
        tagged = {"notifications": params["notifications"], "_meta": {f"{META}subscriptionId": message["id"]}}
        write(method="notifications/subscriptions/acknowledged", params=tagged)
    elif params.get("name") == "ask" or "seconds" in (params.get("arguments") or {}):
        threading.Thread(target=serve, args=(message,), daemon=True).start()
    else:
        serve(message)


if "starts" in WAYS:
    with open(WAYS["starts"], "a") as file:
        file.write(f"{os.getpid()}\n")
while "needs" in WAYS and not os.path.exists(WAYS["needs"]):
    time.sleep(0.02)
if WAYS.get("broken"):
    sys.exit("no licence key")
if WAYS.get("clingy"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for detached in (False, sys.platform == "linux"):
        helpers.append(
            subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", "import time; time.sleep(120)"], start_new_session=detached
            )
        )
time.sleep(WAYS.get("delay", 0))
for line in sys.stdin:
    take(json.loads(line))
time.sleep(120 if WAYS.get("clingy") else 0)
