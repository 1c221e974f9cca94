"""Any Python callable as a plain function, whose parameters are those that a model may pass."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

_NO_DESCRIPTIONS = (inspect.getdoc(partial), inspect.getdoc(type.__call__))
# A dataclass makes its docstring of its fields and their defaults, which are not for the model.
_SIGNATURE = re.compile(r"\w+\(.*\)")


class Function(NamedTuple):
    name: str
    description: str | None
    #: Never called. Pydantic describes its signature, and so sees no type that the model has no use for.
    stand_in: Callable[..., Any]
    #: The parameters that a `partial` has given already.
    bound: frozenset[str]


def read_function(tool: Callable[..., Any]) -> Function:
    """For a class, a function, a method or a callable object, also inside a `partial` or a decorator."""
    if isinstance(tool, type):  # Pydantic knows more of a class than its signature says.
        return Function(tool.__name__, None, tool, frozenset())
    layers = [tool]
    while isinstance(inner := inspect.unwrap(layers[-1], stop=_is_final), partial):
        layers += [inner, inner.func]
    signature, bound = inspect.signature(inner), set[str]()
    for layer in reversed(layers[1::2]):
        assert isinstance(layer, partial)
        given = signature.bind_partial(*layer.args, **layer.keywords).arguments
        bound |= {*layer.keywords, *(name for name in given if not _is_variadic(signature.parameters[name]))}
        signature = signature.replace(
            parameters=[it for it in signature.parameters.values() if it.name not in bound]
        )
    free = [it for it in signature.parameters.values() if it.kind is not it.VAR_POSITIONAL]

    def stand_in() -> None: ...

    vars(stand_in)["__signature__"] = inspect.Signature(free)
    stand_in.__annotations__ = {it.name: it.annotation for it in free if it.annotation is not it.empty}
    # Annotations that are strings are looked up in this module.
    stand_in.__module__ = inner.__module__ if _is_named(inner) else type(inner).__call__.__module__
    # A `partial` has a name and a docstring only if it was given them.
    name = next((it.__name__ for it in layers if hasattr(it, "__name__")), type(inner).__name__)
    description = next(filter(None, map(_description, [*layers, inner])), None)
    return Function(name, description, stand_in, frozenset(bound))


def _is_final(tool: Any) -> bool:
    """Whether looking behind a decorator would lose what this has bound, or a signature of its own."""
    return isinstance(tool, partial) or inspect.ismethod(tool) or hasattr(tool, "__signature__")


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _is_named(tool: Any) -> bool:
    return inspect.isroutine(tool) or inspect.isclass(tool)


def _description(tool: Any) -> str | None:
    """Its docstring and, for a callable object, that of `__call__`."""
    texts = [inspect.getdoc(tool) if inspect.isroutine(tool) else tool.__doc__]
    if not _is_named(tool) and not isinstance(tool, partial):
        texts.append(type(tool).__call__.__doc__)
    cleaned = map(inspect.cleandoc, filter(None, texts))
    kept = [it for it in cleaned if it not in _NO_DESCRIPTIONS and not _SIGNATURE.fullmatch(it)]
    return "\n\n".join(kept) or None
