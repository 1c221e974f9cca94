"""`--server`, against a stand-in on loopback that echoes each row's text as its answer."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

KEY = "sk-not-to-be-seen"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"data": [{"id": self.server.model}]})

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        self.server.keys.add(self.headers["Authorization"])
        # From some row on, it closes the connection as a killed server does.
        if int(text) < self.server.dies_at:
            self.reply({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.model, server.keys, server.dies_at = "first", set(), 20
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_run_outlives_its_server_and_validates_its_answers(run, server):
    Path("in.csv").write_text("text\n" + "".join(f"{number}\n" for number in range(40)))
    Path("schema.json").write_text('{"type": "integer", "maximum": 38}')
    url = f"http://127.0.0.1:{server.server_port}/v1"
    command = f"generate --schema schema.json --input in.csv --output out.csv --batch-size 4 --server {url}"
    status, _, stopped = run(command)
    assert (status, "cannot be reached" in stopped, Path("out.csv").exists()) == (2, True, False)

    server.dies_at, server.model = 99, "second"
    assert "another constraint, model" in run(command)[2]
    server.model = "first"
    status, _, finished = run(command)
    assert (status, "20 of 40 rows are done" in finished) == (1, True)
    _, *rows, invalid = Path("out.csv").read_text().splitlines()
    assert rows == [f"{number},{number},ok,," for number in range(39)] and invalid.startswith("39,,error,")
    assert server.keys == {f"Bearer {KEY}"}
    assert KEY not in stopped + finished + "".join(file.read_text() for file in Path().iterdir())
