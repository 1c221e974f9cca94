"""`generate` on a server: the real `openai` client, and a scripted server on loopback."""

import itertools
import json
import math
import threading
import traceback
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated

import jsonschema
import openai
import pydantic
import pytest

import maskwright as mw
from maskwright.generation import ShortenedError
from maskwright.integrations.openai import generate, generate_many
from support.openai_client import TOOLS

KEY = "sk-not-a-real-key=="
ITEM = {
    "properties": {
        "price": {"type": "number", "maximum": 10},
        "mail": {"type": "string", "format": "email"},
        "tags": {"type": "array", "items": {"enum": ["é", "b"]}, "uniqueItems": True},
    },
    "required": ["price", "mail"],
}


def reply(content=None, finish_reason="stop", logprobs=None, **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": logprobs}
    return 200, {"choices": [choice]}


def refusal(status, message):
    return status, {"error": {"message": message}}


class Scripted(BaseHTTPRequestHandler):
    """By default, it answers with the user's own text."""

    def do_GET(self):
        self.send(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        self.server.seen.append(request := json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send(*self.server.script(request))

    def send(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.models = [], ["only"]
        server.script = lambda request: reply(request["messages"][-1]["content"])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key=KEY, max_retries=1)


def test_the_request_has_the_shared_prompt_and_a_schema_that_stands_alone(server, client):
    price = {"$ref": "https://example.com/price"}
    schema = {"type": "object", "properties": {"price": price, "note": {"type": "string", "default": ""}}}
    grammar = mw.Grammar.json_schema(schema, documents={price["$ref"]: {"type": "integer", "maximum": 10}})
    options = {
        "instruction": "Find the price.",
        "examples": [("Two.", {"price": 2, "note": ""})],
        "all_fields": True,
    }
    assert generate(client, None, '{"price": 3}', grammar, top_k=4, seed=0, **options) == {"price": 3}

    [request] = server.seen
    system, *turns = request["messages"]
    assert system["content"].startswith("Find the price.") and "- price: integer" in system["content"]
    assert [turn["role"] for turn in turns] == ["user", "assistant", "user"]
    assert [request[name] for name in ("model", "temperature", "top_k", "seed")] == ["only", 0, 4, 0]
    sent = jsonschema.Draft202012Validator(request["response_format"]["json_schema"]["schema"])
    assert [sent.is_valid(it) for it in ({"price": 3, "note": ""}, {"price": 11, "note": ""}, {})] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{"price": 2.5, "mail": "a@b.org"}', None),
        ("\n{" + " " * 500 + '"tags" : ["\\u00e9"],\n\n"mail":"a@b.org",\t"price":1}\n', None),
        ('{"price": 250.5, "mail": "a@b.org"}', 'after \'{"price":2'),
        ('{"price": 1, "mail": "nobody"}', "nobody"),
        ('{"price": 1, "mail": "a@b.org", "tags": ["b", "b"]}', "tags"),
        ('{"price": 99, "price": 1, "mail": "a@b.org"}', "price"),
        ('{"price": 1, "mail": "a@b.org", "other": 1}', "does not allow"),
        ('{"price": NaN, "mail": "a@b.org"}', "NaN"),
        ('{"price": 1 0, "mail": "a@b.org"}', "not JSON"),
        ('{"price": 1}', "does not allow '}'"),
        ("Sure! \x1b[2J", r"not JSON.*\\x1b"),
    ],
)
def test_every_answer_is_checked_whatever_its_layout(client, text, fault):
    if fault is None:
        assert generate(client, "m", text, ITEM) == json.loads(text)
    else:
        with pytest.raises(ValueError, match=f"answer is invalid.*{fault}"):
            generate(client, "m", text, ITEM)


def test_a_type_keeps_its_digits_and_its_quotes_are_from_the_row(server, client):
    class Sale(pydantic.BaseModel):
        buyer: Annotated[str, mw.Quote()]
        total: Decimal

    server.script = lambda _: reply('{"buyer": "Ada", "total": 0.12345678901234567890123}')
    rows = [{"from": "It is Ada.", "to": "Bo"}, "It is Bo."]
    quoted, invented = generate_many(
        client, "m", rows, Sale, instruction="Ada asks.", stream=True, batch_size=1
    )
    assert quoted.result() == Sale(buyer="Ada", total=Decimal("0.12345678901234567890123"))
    assert (quoted.quotes["/buyer"].start, quoted.fields) == (6, {})
    assert isinstance(invented, ValueError)
    sent = mw.Grammar.json_schema(server.seen[0]["response_format"]["json_schema"]["schema"])
    verdicts = [sent.accepts(f'{{"buyer": "{name}", "total": 1}}') for name in ("Ada", "Bo", "from")]
    assert verdicts == [True, True, False]
    # llama.cpp's server drops the whole grammar for one pattern that it cannot read.
    assert "pattern" not in json.dumps(server.seen[0]["response_format"])


def test_the_type_has_the_last_word(client):
    kind = Annotated[Decimal, pydantic.Field(max_digits=2)]
    good, bad = generate_many(client, "m", ["1.5", "12.5"], kind)
    assert good == Decimal("1.5") and isinstance(bad, ValueError)


def test_any_other_grammar_is_sent_as_a_tag_with_the_same_language(server, client):
    G = mw.Grammar
    grammar = (G.choice(["a", "b"]) | G.regex("[0-9]{2}")).repeat(1, 3) + G.literal(":").optional()
    grammar += G.gbnf('root ::= "x"+') + G.lark('start: "y" "z"?') + G.json_schema({"type": "boolean"})
    grammar += G.text(excluding=["!"])
    texts = [grammar.sample(seed=seed) for seed in range(20)]
    assert list(generate_many(client, "m", texts, grammar)) == texts
    sent = G.structural_tag(server.seen[0]["response_format"])
    assert all(map(sent.accepts, texts)) and not any(map(sent.accepts, ["aaaaxytrue", "axytrue!", "xytrue"]))
    with pytest.raises(ValueError, match="does not allow 'c"):
        generate(client, "m", "cxytrue", grammar)


def test_tool_calls_are_checked(server, client):
    def call(name="weather", arguments='{"city": "Oslo"}'):
        return {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}

    turns = [[call()], [call(arguments='{"city": "Atlantis"}')], [call("other")], [], [call(), call()]]
    server.script = lambda request: reply(tool_calls=turns[int(request["messages"][-1]["content"])])
    grammar = mw.Grammar.tools(TOOLS, tool_choice="required", parallel_tool_calls=False)
    good, *bad = generate_many(client, "m", map(str, range(5)), grammar)
    assert good == {"role": "assistant", "content": None, "reasoning": None, "tool_calls": [call()]}
    for error, fault in zip(bad, ("Atlantis", "'other'", "no tool", "more than one"), strict=True):
        assert isinstance(error, ValueError) and fault in str(error)
    assert (server.seen[0]["tools"], server.seen[0]["tool_choice"]) == (TOOLS, "required")
    assert generate(client, "m", "3", TOOLS)["tool_calls"] == []


@pytest.mark.parametrize("allow_shortened", [False, True])
def test_an_answer_that_was_cut_off_is_never_a_value(server, client, allow_shortened):
    server.script = lambda _: reply("12", "length")
    with pytest.raises(ShortenedError, match="max_tokens=2") as raised:
        generate(
            client,
            "m",
            "?",
            {"type": "integer", "minimum": 100},
            max_tokens=2,
            allow_shortened=allow_shortened,
        )
    assert (raised.value.value, raised.value.text) == (None, "12")


def test_confidence_is_read_from_log_probabilities(server, client):
    pieces = [b"Hmm.", b'{"a": "', b"\xc3", b"\xa9", b'", "b": ', b"true", b"}", b"<|im_end|>"]
    chances = [0.1, 1, 0.5, 0.5, 1, 0.9, 1, 1]
    entries = [
        {
            "token": piece.decode(errors="replace"),
            "bytes": list(piece),
            "logprob": math.log(chance),
            "top_logprobs": [],
        }
        for piece, chance in zip(pieces, chances, strict=True)
    ]
    server.script = lambda _: reply('{"a": "é", "b": true}', logprobs={"content": entries}, reasoning="Hmm.")
    generation = generate(client, "m", "?", {"type": "object"}, stream=True)
    assert {name: round(it.probability, 6) for name, it in generation.fields.items()} == {
        "/a": 0.25,
        "/b": 0.9,
    }
    assert ("".join(generation), generation.reasoning) == ('{"a": "é", "b": true}', "Hmm.")


def test_a_request_goes_again_without_what_the_server_refuses(server, client):
    def script(request):
        if "logprobs" in request:
            return refusal(400, "logprobs is not supported")
        if request["messages"][0]["role"] == "system":
            return refusal(400, "System role not supported")
        if "max_completion_tokens" in request or "long" in request["messages"][0]["content"]:
            return refusal(400, "This model's maximum context length is 1024 tokens")
        return reply("1")

    server.script = script
    options = {"instruction": "Count.", "stream": True, "batch_size": 1}
    first, long, last = generate_many(client, "m", ["a", "long", "b"], int, **options)
    assert first.result() == last.result() == 1 and isinstance(long, ValueError) and "1024" in str(long)
    assert len(server.seen) == 4 + 2 + 2 and server.seen[-1]["messages"][0]["content"].startswith("Count.")


def test_many_requests_are_in_flight_and_results_keep_their_order(server, client):
    others, read = threading.Semaphore(0), itertools.count()

    def script(request):
        """The first prompt is answered only after twelve others, which is more than are in flight."""
        text = request["messages"][-1]["content"]
        is_in_time = (
            all(others.acquire(timeout=60) for _ in range(12)) if text == "0" else not others.release()
        )
        return reply(text if is_in_time else "late")

    server.script = script
    results = generate_many(client, "m", map(str, read), int, batch_size=3)
    assert list(itertools.islice(results, 20)) == list(range(20))
    results.close()
    assert next(read) < 50


def test_the_client_retries_and_a_rows_own_failure_is_yielded(server, client):
    statuses = {"1": iter([503, 200]), "2": itertools.repeat(500), "3": itertools.repeat(400)}

    def script(request):
        status = next(statuses[request["messages"][-1]["content"]])
        return reply("1") if status == 200 else refusal(status, "no")

    server.script = script
    retried, failed, refused, ids = generate_many(client, "m", ["1", "2", "3", [1, 2]], int)
    assert (retried, type(failed), type(refused)) == (1, RuntimeError, ValueError) and "token ids" in str(ids)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, ConnectionError), (404, ConnectionError), (429, ConnectionError), (400, ValueError)],
)
def test_a_failure_of_every_row_ends_the_run_and_never_shows_the_key(server, client, status, kind):
    server.script = lambda _: refusal(status, f"no response_format for {KEY}")
    with pytest.raises(kind, match="127.0.0.1") as raised:
        list(generate_many(client, "m", ["1", "2"], int))
    assert KEY not in "".join(traceback.format_exception(raised.value))


def test_a_server_that_is_gone_or_has_several_models(server, client):
    server.models = ["a", "b"]
    with pytest.raises(ValueError, match="name a model.*'a', 'b'"):
        generate(client, None, "1", int)
    server.shutdown()
    server.server_close()
    with pytest.raises(ConnectionError, match="cannot be reached"):
        list(generate_many(client.with_options(max_retries=0), "m", ["1"], int))
