"""A real HTTP server on loopback that speaks the chat-completions protocol from a script."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

DROP = object()


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content} | message,
    }
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    return 200, {"id": "1", "object": "chat.completion", "model": "served", "choices": [choice], "usage": usage}, {}


def failure(status, message, headers=None, **fields):
    return status, {"error": {"message": message} | fields}, headers or {"retry-after-ms": "1"}


def prompt_of(body):
    return "\n".join(message["content"] for message in body["messages"])


@contextlib.contextmanager
def serving(respond):
    """`respond(body)` returns a reply's text, a (status, body, headers) triple, or `DROP`."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            body = body if "multipart" in self.headers["Content-Type"] else json.loads(body)
            seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            self.answer(respond(body))

        def do_GET(self):
            seen.append(SimpleNamespace(path=self.path, headers=self.headers))
            self.answer(respond(self.path))

        do_HEAD = do_GET

        def answer(self, response):
            if response is DROP:
                self.close_connection = True
                return
            status, payload, headers = completion(response) if isinstance(response, str) else response
            content = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(content)} | headers
            self.close_connection = headers["Content-Length"] != len(content)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/v1", seen=seen)
        finally:
            server.shutdown()
