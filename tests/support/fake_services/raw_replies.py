"""A service that answers with the very bytes that a test gives it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply(status, body=b"", **headers):
    fields = {"content_length": len(body), "connection": "close", **headers}
    lines = [f"HTTP/1.1 {status} Said", *(f"{name.replace('_', '-')}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


class RawReplies:
    """Each request takes the next of `replies`. Without one it is dropped. `last` is the latest request."""

    def __init__(self):
        self.replies, self.methods = [], []
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                service.last, self.body = self, self.rfile.read(int(self.headers.get("content-length", 0)))
                service.methods.append(self.command)
                self.wfile.write(service.replies.pop(0) if service.replies else b"")

            do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_QUERY = do_COPY = do_GET

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
