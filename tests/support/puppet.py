"""A stdio server that does what each message tells it to. Its one argument is a JSON object.

| Key | Meaning |
|---|---|
| `hello`, `stateless` | Its answer to the greeting, and its era |
| `results` | By method, or by method and URI, a fixed result |
| `opening` | Messages that it sends as soon as it has been greeted |
| `log` | A file that gets each message which it receives |
| `goodbye` | Seconds that it takes to end, after which it notes that in the log |

A message with `cue` in its params has it send the cue's `first` messages, and answer with the cue's `answer`.
"""

import json
import sys
import time

PLAY = json.loads(sys.argv[1])
GREETING = "server/discover" if PLAY.get("stateless") else "initialize"


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(message):
    if "log" in PLAY:
        with open(PLAY["log"], "a") as log:
            log.write(json.dumps(message) + "\n")


def receive():
    for line in sys.stdin:
        note(message := json.loads(line))
        yield message


def answer_to(method, params):
    if method == GREETING:
        versions = {"supportedVersions": ["2026-07-28"]} if PLAY.get("stateless") else {"protocolVersion": "2025-06-18"}
        return {"result": {**versions, "serverInfo": {"name": "puppet", "version": "1"}, **PLAY["hello"]}}
    if "answer" in params.get("cue", {}):
        return params["cue"]["answer"]
    for key in (f"{method} {params.get('uri') or params.get('cursor')}", method):
        if key in PLAY.get("results", {}):
            return {"result": PLAY["results"][key]}
    return {"error": {"code": -32602 if "uri" in params else -32601, "message": "The puppet has no such thing."}}


messages, waiting = receive(), []
while message := (waiting.pop(0) if waiting else next(messages, None)):
    params = message.get("params", {})
    is_greeted = message.get("method") == "notifications/initialized"
    for each in PLAY.get("opening", ()) if is_greeted else params.get("cue", {}).get("first", ()):
        if each["method"] == "notifications/progress":
            each = {**each, "params": {**each["params"], "progressToken": params["_meta"]["progressToken"]}}
        if message["method"] == "subscriptions/listen":
            each = {
                **each,
                "params": {**each["params"], "_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]}},
            }
        send(each)
        while "id" in each and not is_greeted and "method" in (other := next(messages)):
            waiting.append(other)
    if "id" in message and "method" in message:
        send({"id": message["id"], **answer_to(message["method"], params)})
if "goodbye" in PLAY:
    time.sleep(PLAY["goodbye"])
    note({"method": "goodbye"})
