"""The `openai` client against a real server, which has only `MASKWRIGHT_VLLM=1` to choose its backend."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest

from support.openai_client import check_budget, hold_tool_loop, json_format
from support.vllm_server import LOGS, MODEL, draft_counts, ngram, serve

OURS = ["--enable-auto-tool-choice", "--tool-call-parser", "maskwright"]
SERVERS = {"plain": OURS, "ngram": [*OURS, *ngram(3)], "hermes": [*OURS[:-1], "hermes"]}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def tool(name, **properties):
    return {
        "type": "function",
        "function": {"name": name, "parameters": record(**properties), "strict": True},
    }


COLORS = {"type": "array", "items": {"enum": ["red", "green", "blue"]}, "minItems": 3, "uniqueItems": True}
TOOLS = [
    tool("weather", city={"enum": ["Paris", "Oslo"]}),
    tool("roll", sides={"type": "integer", "minimum": 4, "maximum": 20, "multipleOf": 4}),
]
PROMPTS = [
    "What is the capital of France?",
    "Who wrote Hamlet?",
    "What is 2 + 2?",
    "Name a large animal.",
    "What colour is the sky?",
    "Say hello.",
    "Which planet is nearest to the sun?",
    "Is water wet?",
    "Translate 'thank you' into Spanish.",
    "How many days are in a week?",
]


@pytest.fixture(scope="module", params=SERVERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def client(name):
    with serve(name, *SERVERS[name]) as client:
        yield client


def ask(client, prompt, *, constraint=None, extra=(), **fields):
    body = dict(extra, **({"structured_outputs": constraint} if constraint else {}))
    fields = {"temperature": 0, "max_tokens": 100} | fields
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model=MODEL, messages=messages, extra_body=body, **fields)


def answer(client, prompt, **fields):
    (choice,) = ask(client, prompt, **fields).choices
    assert choice.finish_reason == "stop", choice
    return choice.message.content


def check_call(name, arguments):
    (schema,) = (each["function"]["parameters"] for each in TOOLS if each["function"]["name"] == name)
    jsonschema.validate(json.loads(arguments), schema)


def test_the_log_names_the_backend(client, name):
    log = (LOGS / f"{name}.log").read_text()
    assert "served by maskwright" in log and "serving without" not in log
    assert ("maskwright drafts" in log) == (name == "ngram")


def ask_all(client, schema, **fields):
    """Each prompt's finish reason, once its answer has been found valid."""
    fields |= {"response_format": json_format(schema), "max_tokens": 120}
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        choices = list(pool.map(lambda prompt: ask(client, prompt, **fields).choices[0], PROMPTS))
    print(*(repr(choice.message.content) for choice in choices), sep="\n")
    for choice in choices:
        jsonschema.validate(json.loads(choice.message.content), schema)
    return [choice.finish_reason for choice in choices]


def test_defaults_finish_where_the_prompt_does_not_ask_for_json(client):
    assert set(ask_all(client, record(answer={"type": "string"}))) == {"stop"}


def test_a_budget_ends_an_open_object_that_the_model_would_not(client):
    schema = record(answer={"type": "string"}) | {"additionalProperties": True}
    assert "length" in ask_all(client, schema, extra={"vllm_xargs": {"maskwright_budget": True}})


def test_a_budget(client):
    check_budget(client, MODEL, extra_body={"vllm_xargs": {"maskwright_budget": True}})


def test_a_tool_loop(client, name):
    if name == "hermes":
        pytest.skip("SmolLM2's template shows no tools, and only our parser teaches them")
    hold_tool_loop(client, MODEL)


def test_unique_items(client):
    text = answer(client, 'Copy this: ["red", "red", "red"]', response_format=json_format(COLORS))
    assert sorted(json.loads(text)) == ["blue", "green", "red"]


def test_not(client):
    def copy(**keywords):
        schema = record(city={"enum": ["Paris", "Lyon"], **keywords})
        return json.loads(
            answer(client, 'Copy this JSON: {"city": "Paris"}', response_format=json_format(schema))
        )

    assert copy() == {"city": "Paris"}
    assert copy(**{"not": {"const": "Paris"}}) == {"city": "Lyon"}


def test_json_object(client):
    text = answer(client, 'Copy this JSON: {"a": 1}', response_format={"type": "json_object"})
    assert isinstance(json.loads(text), dict)


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"regex": r"[A-Z]{2}-\d{3}é"}, r"[A-Z]{2}-\d{3}é"),
        ({"choice": ["a|b", 'say "no"']}, r'a\|b|say "no"'),
        ({"grammar": 'root ::= digit "+" digit\ndigit ::= [0-9]'}, r"\d\+\d"),
        ({"grammar": 'start: NAME "::=" NAME\nNAME: /[a-c]/'}, r"[a-c]::=[a-c]"),
    ],
    ids=["regex", "choice", "gbnf", "lark"],
)
def test_constraint(client, constraint, pattern):
    assert re.fullmatch(pattern, answer(client, "Say something.", constraint=constraint))


def test_structural_tag(client):
    tag = {"type": "tag", "begin": "<n>", "content": {"type": "regex", "pattern": r"\d\d"}, "end": "</n>"}
    text = answer(client, "Pick a number.", response_format={"type": "structural_tag", "format": tag})
    assert re.fullmatch(r"<n>\d\d</n>", text)


def test_required_tool(client):
    reply = ask(client, "Weather in Oslo?", tools=TOOLS, tool_choice="required", parallel_tool_calls=False)
    (call,) = reply.choices[0].message.tool_calls
    check_call(call.function.name, call.function.arguments)


def test_named_tool_streamed(client):
    named = {"type": "function", "function": {"name": "roll"}}
    chunks = ask(client, "Weather in Oslo?", tools=TOOLS, tool_choice=named, stream=True)
    parts = [call.function for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    assert "".join(part.name or "" for part in parts) == "roll"
    check_call("roll", "".join(part.arguments or "" for part in parts))


def test_streaming(client):
    chunks = list(ask(client, "List colors.", response_format=json_format(COLORS), stream=True))
    assert len(chunks) > 2 and chunks[-1].choices[0].finish_reason == "stop"
    jsonschema.validate(json.loads("".join(chunk.choices[0].delta.content or "" for chunk in chunks)), COLORS)


def test_concurrent_requests_keep_to_their_own_schemas(client):
    # More than fit in a batch; two share a schema, and one has no constraint.
    schemas = [
        record(n={"type": "integer", "minimum": low, "maximum": low + 9}) for low in (10, 10, 50, 300, 700)
    ]

    def sample(seed):
        fields = {"response_format": json_format(schemas[seed]), "temperature": 1, "seed": seed}
        return json.loads(answer(client, "Pick a number, in JSON.", **fields))

    with ThreadPoolExecutor(len(schemas) + 1) as pool:
        free = pool.submit(ask, client, "Say hello.", max_tokens=6)
        for value, schema in zip(pool.map(sample, range(len(schemas))), schemas, strict=True):
            jsonschema.validate(value, schema)
    assert "hello" in free.result().choices[0].message.content.lower()


def test_drafts_are_verified_and_rolled_back(client, name):
    if name != "ngram":
        pytest.skip("this server does not speculate")

    before = draft_counts(client)
    prompt = "Copy this: one two three four, one two three five, one two three six"
    pattern = r"(one two three (four|five|six), ){3}(one|two|three)( one| two| three){4}\."
    assert re.fullmatch(pattern, answer(client, prompt, constraint={"regex": pattern}))
    drafted, accepted = (now - then for now, then in zip(draft_counts(client), before, strict=True))
    assert 0 < accepted < drafted


BACKREFERENCE = record(code={"type": "string", "pattern": r"(a+)\1"})
UNKNOWN_TOKEN = {"type": "structural_tag", "format": {"type": "token", "token": "<|no such token|>"}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"response_format": json_format(BACKREFERENCE)}, "#/properties/code/pattern"),
        ({"response_format": json_format({"type": "strin"})}, "#/type"),
        ({"response_format": json_format({"type": "integer", "minimum": 2, "maximum": 1})}, ""),
        ({"constraint": {"regex": "(a"}}, "column"),
        ({"constraint": {"grammar": "root ::= missing"}}, "missing"),
        ({"response_format": UNKNOWN_TOKEN}, "no such token"),
        (
            {"response_format": {"type": "structural_tag", "format": {"type": "regex", "pattern": "(a"}}},
            "#/format",
        ),
        ({"tools": [tool("f", x=BACKREFERENCE)], "tool_choice": "required"}, "code/pattern"),
        ({"response_format": json_format(BACKREFERENCE), "stream": True}, "#/properties/code/pattern"),
    ],
    ids=["unenforceable", "malformed", "empty", "regex", "grammar", "token", "tag", "tool", "streamed"],
)
def test_bad_constraint_then_a_good_request(client, fields, message):
    with pytest.raises(openai.APIError, match=f"maskwright: .*{message}") as refusal:
        list(ask(client, "Hello.", **fields))
    # A stream's status is sent before vLLM looks at its constraint.
    assert refusal.value.body["code"] == 400
    assert answer(client, "Yes or no?", constraint={"choice": ["Y", "N"]}) in ("Y", "N")


def test_failure_while_masking_ends_only_that_request(client):
    # The only token that could come next, "7", is also told to stop the request.
    with ThreadPoolExecutor() as pool:
        neighbor = pool.submit(answer, client, "Count.", constraint={"regex": r"\d{12}"})
        with pytest.raises(openai.InternalServerError):
            ask(client, "Count.", constraint={"regex": "1278"}, extra={"stop_token_ids": [39]})
        assert re.fullmatch(r"\d{12}", neighbor.result())


def test_sampling_settings_do_not_loosen_the_constraint(client):
    digits = {"regex": r"\d{3}"}
    assert re.fullmatch(r"\d{3}", answer(client, "Count.", constraint=digits, extra={"min_tokens": 8}))
    reply = ask(client, "Count.", constraint=digits, n=2, temperature=1, seed=0)
    assert [bool(re.fullmatch(r"\d{3}", choice.message.content)) for choice in reply.choices] == [True, True]
    reply = ask(client, "Count.", constraint=digits, max_tokens=6, extra={"ignore_eos": True})
    assert re.match(r"\d{3}", reply.choices[0].message.content)
