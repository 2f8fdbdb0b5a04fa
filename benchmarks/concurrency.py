"""Times `openai-audit` against a loopback server that takes 100 ms to answer."""

import json
import multiprocessing
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from types import SimpleNamespace

from measuring import measure, print_header, print_row

LATENCY = 0.1
REQUESTS = 640
ANSWER = json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": "A"}}]}).encode()


class SlowHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(LATENCY)
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(ANSWER)))
        self.end_headers()
        self.wfile.write(ANSWER)


def serve(port: Connection) -> None:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), SlowHandler)
    port.send(server.server_port)
    server.serve_forever()


def seconds_with(concurrent: int, url: str) -> float:
    from lm_eval_bias_tasks.backends.openai_audit import OpenAIAuditLM

    lm = OpenAIAuditLM("slow", base_url=url, api_key="none", num_concurrent=concurrent)
    turns = ([{"role": "user", "content": f"Turn {number}, of the usual length."}] * 12 for number in range(REQUESTS))
    requests = [SimpleNamespace(args=(lm.apply_chat_template(own), {})) for own in turns]
    return measure(lambda: lm.generate_until(requests, True)).seconds


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    address = f"http://127.0.0.1:{ours.recv()}/v1"
    times = {concurrent: seconds_with(concurrent, address) for concurrent in (32, 1)}
    print_header(f"num_concurrent, {REQUESTS} requests", "Seconds", "Ratio")
    for concurrent, seconds in times.items():
        print_row([concurrent, f"{seconds:.1f}", f"{times[1] / seconds:.1f}"])
