"""A stand-in for a model server, which reports usage as OpenAI and Anthropic do.

Every prompt counts 100 tokens, and every answer has max_tokens words.

Usage: python3 app.py PORT
"""

import gzip
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT_TOKENS = 100


def chat_usage(words):
    return {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": words, "total_tokens": PROMPT_TOKENS + words}


def chat_completion(words):
    message = {"role": "assistant", "content": "word " * words}
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message}], "usage": chat_usage(words)}


def chat_events(words, request):
    def event(choices, usage):
        chunk = {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(chunk)}\n\n"

    for _ in range(words):
        yield event([{"index": 0, "delta": {"content": "word "}}], None)
    if request.get("stream_options", {}).get("include_usage"):
        yield event([], chat_usage(words))
    yield "data: [DONE]\n\n"


def message(words):
    usage = {"input_tokens": PROMPT_TOKENS, "cache_creation_input_tokens": 0, "output_tokens": words}
    return {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "word " * words}], "usage": usage}


def message_events(words, _request):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    yield event("message_start", message={**message(1), "content": []})
    for _ in range(words):
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": "word "})
    yield event("message_delta", delta={"stop_reason": "max_tokens"}, usage={"output_tokens": words})
    yield event("message_stop")


FORMATS = {"/v1/chat/completions": (chat_completion, chat_events), "/v1/messages": (message, message_events)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            request = json.loads(body)
            words = int(request["max_tokens"])
            whole, events = FORMATS[self.path]
        except (KeyError, TypeError, ValueError):
            self.send_json(400, {"error": 'POST JSON with "max_tokens" to one of ' + ", ".join(FORMATS)})
            return
        if request.get("stream"):
            self.send_events(events(words, request))
        else:
            self.send_json(200, whole(words))

    def send_json(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def send_events(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        try:
            for event in events:
                self.wfile.write(event.encode())
                time.sleep(0.01)
        except ConnectionError:
            pass  # the client has hung up


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
