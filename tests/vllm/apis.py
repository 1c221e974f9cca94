"""One request, put in the terms of each of vLLM's three chat APIs, and its reply in common terms."""

import json
from typing import NamedTuple


class Reply(NamedTuple):
    reasoning: str
    content: str
    #: The name and the arguments' text of each call that the API gives as finished.
    calls: list
    is_cut: bool

    def values(self):
        return [(name, json.loads(arguments)) for name, arguments in self.calls]


def chat(server, script, tools, choice, stream, max_tokens=200, stop=None):
    """`tools` maps names to schemas, and `choice` is "auto", "required" or a name."""
    functions = [{"type": "function", "function": {"name": it, "parameters": tools[it]}} for it in tools]
    choice = {"type": "function", "function": {"name": choice}} if choice in tools else choice
    fields = {"tools": functions, "tool_choice": choice, "max_tokens": max_tokens, "stop": stop}
    reply = server.chat(script, stream=stream, **fields)
    message, is_cut = reply.message, reply.finish_reason == "length"
    calls = [] if is_cut else [(it.function.name, it.function.arguments) for it in message.tool_calls or ()]
    return Reply(getattr(message, "reasoning", None) or "", message.content or "", calls, is_cut)


def responses(server, script, tools, choice, stream, max_tokens=200, stop=None):
    functions = [{"type": "function", "name": name, "parameters": tools[name]} for name in tools]
    choice = {"type": "function", "name": choice} if choice in tools else choice
    fields = {"tools": functions, "tool_choice": choice, "max_output_tokens": max_tokens, "stop": stop}
    reply = server.respond(script, stream=stream, **fields)
    items = [it.item for it in reply if it.type == "response.output_item.done"] if stream else reply.output
    texts = (
        "".join(it.content[0].text for it in items if it.type == kind) for kind in ("reasoning", "message")
    )
    calls = [
        (it.name, it.arguments) for it in items if it.type == "function_call" and it.status == "completed"
    ]
    return Reply(*texts, calls, (reply[-1].response if stream else reply).status == "incomplete")


def messages(server, script, tools, choice, stream, max_tokens=200, stop=None):
    functions = [{"name": name, "input_schema": tools[name]} for name in tools]
    choice = (
        {"type": "tool", "name": choice} if choice in tools else {"type": choice.replace("required", "any")}
    )
    fields = {"tools": functions, "tool_choice": choice, "max_tokens": max_tokens, "stop_sequences": stop}
    reply = server.message(script, stream=stream, **fields)
    if stream:
        blocks, reason = _join_events([json.loads(event.partition("data: ")[2]) for event in reply])
    else:
        blocks, reason = [block.model_dump() for block in reply.content], reply.stop_reason
    texts = ("".join(it[kind] for it in blocks if it["type"] == kind) for kind in ("thinking", "text"))
    uses = [it for it in blocks if it["type"] == "tool_use" and reason == "tool_use"]
    calls = [(it["name"], it.get("partial_json") or json.dumps(it["input"])) for it in uses]
    return Reply(*texts, calls, reason == ("stop_sequence" if stop else "max_tokens"))


def _join_events(events):
    blocks, reason = [], None
    for event in events:
        assert event["type"] != "error", event
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            for key in event["delta"].keys() - {"type"}:
                blocks[-1][key] = (blocks[-1].get(key) or "") + event["delta"][key]
        elif event["type"] == "message_delta":
            reason = event["delta"]["stop_reason"]
    return blocks, reason


APIS = [chat, responses, messages]
