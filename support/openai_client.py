"""What the `openai` client must be able to do with each live server."""

import json

import jsonschema
from openai.lib.streaming.chat import ChatCompletionStreamState

WEATHER = {"type": "object", "properties": {"city": {"enum": ["Paris", "Oslo"]}}, "required": ["city"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "The weather in a city", "parameters": WEATHER},
    }
]
STORY = {
    "type": "object",
    "properties": {"story": {"type": "string", "minLength": 20}, "rating": {"enum": [1, 2, 3]}},
    "required": ["story", "rating"],
}


def json_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def hold_tool_loop(client, model, tool_choice="required"):
    """Two streamed turns. The first message goes back just as the client has put it together."""

    def turn(**fields):
        fields |= {"model": model, "tools": TOOLS, "temperature": 0, "max_tokens": 100, "stream": True}
        state = ChatCompletionStreamState()
        chunks = list(client.chat.completions.create(messages=messages, **fields))
        for chunk in chunks:
            state.handle_chunk(chunk)
        assert len(chunks) > 3
        return state.current_completion_snapshot.choices[0]

    messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
    first = turn(tool_choice=tool_choice, parallel_tool_calls=False)
    (call,) = first.message.tool_calls
    assert first.finish_reason == "tool_calls" and call.id and call.function.name == "weather"
    assert json.loads(call.function.arguments) == {"city": "Oslo"}

    messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": "It is 17 degrees."}]
    second = turn()
    assert second.finish_reason == "stop" and not second.message.tool_calls
    assert "17" in second.message.content, second


def check_budget(client, model, **fields):
    messages = [{"role": "user", "content": "Tell a long story about a dragon."}]
    fields |= {"model": model, "messages": messages, "temperature": 0, "response_format": json_format(STORY)}
    reply = client.chat.completions.create(max_tokens=24, **fields)
    jsonschema.validate(json.loads(reply.choices[0].message.content), STORY)
    assert reply.choices[0].finish_reason == "length" and reply.usage.completion_tokens <= 24

    choices = [it.choices[0] for it in client.chat.completions.create(max_tokens=24, stream=True, **fields)]
    jsonschema.validate(json.loads("".join(choice.delta.content or "" for choice in choices)), STORY)
    assert choices[-1].finish_reason == "length"
