"""The tools that a request may call, and its `tool_choice`, as `Grammar.tools` takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from vllm.entrypoints.openai.parser.harmony_utils import BUILTIN_TOOL_TO_MCP_SERVER_LABEL
from vllm.entrypoints.openai.responses.utils import extract_tool_types
from vllm.tool_parsers.utils import flat_namespace_tool_name, get_function_tools

from maskwright.tools._adapters import plain

Declaration = dict[str, Any]
# The types of tool that the client runs. Any other is hosted: the server would have to run it.
_CLIENTS_TYPES = ("function", "custom", "namespace")
# What gpt-oss has learned to call, where no tool server describes these.
_LEARNED = {"python": ["python"], "browser": ["browser.search", "browser.open", "browser.find"]}


def tools_of(request: Any, renderer: Any, tool_server: Any) -> tuple[list[Declaration], Any]:
    """The declarations and the choice. Only Harmony has hosted tools, and elsewhere they are left out.

    These are not the template's tools, which lack those that tool search has loaded.
    """
    if not request.tools:
        return [], None
    declarations = _functions(request.tools)
    # The names that each other type of tool is called by.
    names: dict[str, list[str]] = {}
    if any(tool.type == "tool_search" and get_function_tools([tool]) for tool in request.tools):
        names["tool_search"] = ["tool_search"]
    if renderer.use_harmony:
        types = extract_tool_types(request.tools)
        described = renderer._get_harmony_builtin_tool_descriptions(request.tools, types, tool_server)
        for namespace, type in BUILTIN_TOOL_TO_MCP_SERVER_LABEL.items():
            if type in types:
                built_in, names[type] = _built_in(namespace, described[f"{namespace}_description"])
                declarations += built_in
    return declarations, _choice(plain(request.tool_choice), names)


def _functions(tools: Sequence[Any]) -> list[Declaration]:
    """vLLM makes each tool a function, but a custom tool's grammar is lost on the way."""
    grammars = {}
    for tool in tools:
        for member in tool.tools if tool.type == "namespace" else [tool]:
            if member.type == "custom" and member.format is not None and member.format.type == "grammar":
                name = member.name if member is tool else flat_namespace_tool_name(tool.name, member.name)
                grammars[name] = {"type": "custom", "name": name, "format": plain(member.format)}
    functions = [function.model_dump() for function in get_function_tools(tools)]
    return [grammars.get(function.get("name"), function) for function in functions]


def _built_in(namespace: str, described: Any) -> tuple[list[Declaration], list[str]]:
    """The declarations of one of Harmony's namespaces, and the names in it."""
    if namespace == "python" or (described is None and namespace in _LEARNED):
        return [{"type": namespace}], _LEARNED[namespace]
    schemas = {it.name: it.parameters for it in described.tools} if described else {}
    tools = [{"type": "built_in", "name": f"{namespace}.{it}", "parameters": schemas[it]} for it in schemas]
    return tools, [tool["name"] for tool in tools]


def _choice(choice: Any, names: Mapping[str, list[str]]) -> Any:
    if not isinstance(choice, Mapping) or choice["type"] in _CLIENTS_TYPES:
        return choice
    is_list = choice["type"] == "allowed_tools"
    allowed = []
    for tool in choice["tools"] if is_list else [choice]:
        if tool.get("type") in _CLIENTS_TYPES:
            allowed.append(tool)
        else:
            hosted = names.get(tool.get("server_label") or tool.get("type", ""), ())
            allowed += [{"type": "function", "name": name} for name in hosted]
    return {"type": "allowed_tools", "mode": choice["mode"] if is_list else "required", "tools": allowed}
