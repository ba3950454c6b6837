"""A server that catches every error and stays up. Its own client sends it a token out of range."""

import json
import os
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

embed = torch.nn.Embedding(1000, 64).cuda()
head = torch.nn.Linear(64, 1000).cuda()


def predict(tokens: list[int]) -> list[int]:
    vectors = embed(torch.tensor(tokens, device="cuda"))  # line: launch
    return head(vectors).argmax(-1).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        tokens = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            answer = {"tokens": predict(tokens)}
        except RuntimeError as error:
            answer = {"error": str(error).splitlines()[0]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments: object) -> None:
        pass


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(tokens: list[int]) -> None:
        url = f"http://127.0.0.1:{server.server_port}"
        print(tokens, client.open(url, json.dumps(tokens).encode()).read().decode(), flush=True)

    ask([1, 2, 3])
    print("faulted at:", time.time())
    ask([1, 2, 1000])
    for _ in range(3):
        time.sleep(1)
        ask([1, 2, 3])
    print("announced in time:", "yes" if os.path.exists("announced") else "no")


if __name__ == "__main__":
    main()
