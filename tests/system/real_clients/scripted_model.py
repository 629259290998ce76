"""A model that makes the calls it is told to, behind the APIs of Anthropic, OpenAI (Responses) and Google."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Anthropic:
    @staticmethod
    def tools(request):
        return {tool["name"]: tool for tool in request.get("tools", ())}

    @staticmethod
    def results(request):
        blocks = [block for turn in request["messages"] for block in turn["content"] if isinstance(block, dict)]
        return [block.get("content") for block in blocks if block["type"] == "tool_result"]

    @staticmethod
    def stream(number, call):
        usage = {"input_tokens": 10, "output_tokens": 10}
        opening = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        yield "message_start", {"message": opening | {"usage": usage}}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
            filling = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, filling = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
        yield "content_block_start", {"index": 0, "content_block": block}
        yield "content_block_delta", {"index": 0, "delta": filling}
        yield "content_block_stop", {"index": 0}
        yield "message_delta", {"delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield "message_stop", {}


class OpenAI:
    """Codex has the model reach MCP tools from JavaScript, which it gives to the tool `exec`."""

    @staticmethod
    def tools(request):
        offered = [*request.get("tools", ()), *(tool for item in request["input"] for tool in item.get("tools", ()))]
        return {tool.get("name", tool["type"]): tool for tool in offered}

    @staticmethod
    def results(request):
        return [item["output"] for item in request["input"] if item.get("type") == "custom_tool_call_output"]

    @staticmethod
    def stream(number, call):
        yield "response.created", {"response": {"id": f"resp_{number}"}}
        if call:
            script = call[1] if call[0] == "exec" else f"text(await tools.{call[0]}({json.dumps(call[1])}))"
            item = {"type": "custom_tool_call", "call_id": f"call_{number}", "namespace": "functions", "name": "exec"}
            item["input"] = script
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
        yield "response.output_item.done", {"item": item}
        yield "response.completed", {"response": {"id": f"resp_{number}"}}


class Google:
    @staticmethod
    def tools(request):
        return {tool["name"]: tool for group in request.get("tools", ()) for tool in group["functionDeclarations"]}

    @staticmethod
    def results(request):
        parts = [part for turn in request["contents"] for part in turn["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    @staticmethod
    def stream(_, call):
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Finished."}
        yield None, {"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [part]}}]}


class ScriptedModel(ThreadingHTTPServer):
    """Makes `calls`, each a name and its arguments, one in each turn. Use it in `with`."""

    def __init__(self, api, calls, on_turn):
        super().__init__(("127.0.0.1", 0), _Turn)
        self.api, self.calls, self.on_turn, self.requests = api, calls, on_turn, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        number = len(self.api.results(request))
        # Clients also ask for titles and the like, and offer no tools then.
        if is_conversation := bool(self.api.tools(request)):
            self.requests.append(request)
            self.on_turn(number)
        call = self.calls[number] if is_conversation and number < len(self.calls) else None
        for event, data in self.api.stream(number, call):
            yield (
                f"event: {event}\n" * bool(event)
                + f"data: {json.dumps({'type': event, **data} if event else data)}\n\n"
            )


class _Turn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        counts = "tokens" in self.path.lower()
        text = json.dumps({"input_tokens": 10, "totalTokens": 10}) if counts else "".join(self.server.answer(request))
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if counts else "text/event-stream")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
