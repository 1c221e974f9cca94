"""Jinja as transformers sets it up for chat templates, with a bound on their work. This imports Jinja.

Jinja's sandbox keeps a template from Python's objects, but not from looping for hours or from filling
the memory. So each turn of a loop and each call takes steps from an allowance, and so does each
hundred characters or items that an operator, a filter or a call makes.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextvars import ContextVar
from datetime import datetime
from functools import lru_cache, wraps
from itertools import islice
from typing import Any, NoReturn

import jinja2.ext
import jinja2.sandbox
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from maskwright._native import GrammarError, LimitError

# The largest templates in use have 155,000 characters and 57,000 of Jinja's tokens.
_MOST_CHARACTERS, _MOST_TOKENS = 4 << 20, 100_000
_FREE_STEPS, _STEP = 20_000, 100
# In characters, what the render that is running may still spend. A list, so that it can be changed.
_allowance: ContextVar[list[int]] = ContextVar("allowance")


def _spend(size: int) -> None:
    left = _allowance.get()
    left[0] -= _STEP + size
    if left[0] < 0:
        raise LimitError("the chat template does far more work than its messages explain; check its loops")


def _size(value: object) -> int:
    return value.bit_length() if isinstance(value, int) else len(value) if isinstance(value, Sized) else 0


def _made(value: Any) -> Any:
    _spend(_size(value) if isinstance(value, (str, list, tuple, range, int)) else 0)
    return value


def _each(items: Iterable[Any], body_size: int) -> Iterator[Any]:
    for item in items:
        _spend(body_size)
        yield item


def _spend_on_widths(arguments: Iterable[Any]) -> None:
    """A number that is given to a filter or to a method of a string may be a length, as in `center`."""
    _spend(sum(it for it in arguments if isinstance(it, int) and it > 0))


def _metered(filter: Callable[..., Any]) -> Callable[..., Any]:
    own = 2 if hasattr(filter, "jinja_pass_arg") else 1  # The value, after what Jinja itself passes.

    @wraps(filter)
    def run(*arguments: Any, **keywords: Any) -> Any:
        _spend_on_widths([*arguments[own:], *keywords.values()])
        return _made(filter(*arguments, **keywords))

    return run


class _Environment(jinja2.sandbox.ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        # These two could fill the memory in one step.
        for value, times in ((left, right), (right, left)):
            if isinstance(times, int) and operator == "*" and isinstance(value, Sequence):
                _spend(len(value) * max(times, 0))
        if operator == "**" and isinstance(right, int):
            _spend(_size(left) * max(right, 0))
        return _made(super().call_binop(context, operator, left, right))

    def call(self, context: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_method = isinstance(getattr(function, "__self__", None), str)
        _spend_on_widths(arguments if is_method else ())
        return _made(super().call(context, function, *arguments, **keywords))


class _Meter(NodeTransformer):
    """Meters what the environment has no hook for: loops and `~`."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        text = sum(len(it.data) for it in node.find_all(nodes.TemplateData))
        node.iter = nodes.Filter(node.iter, "_each", [nodes.Const(text)], [], None, None, lineno=node.lineno)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return nodes.Filter(self.generic_visit(node), "_made", [], [], None, None, lineno=node.lineno)


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` tells a trainer which text is the assistant's, and renders as its body."""

    tags = {"generation"}

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, this neither sorts keys nor escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


_JINJA = _Environment(
    trim_blocks=True, lstrip_blocks=True, finalize=_made, extensions=[_Generation, jinja2.ext.loopcontrols]
)
_JINJA.filters = {name: _metered(it) for name, it in {**_JINJA.filters, "tojson": _to_json}.items()}
_JINJA.filters.update(_each=_each, _made=_made)
_JINJA.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
_JINJA.globals.update(bos_token="", eos_token="", documents=None)


@lru_cache(maxsize=16)
def compile_template(text: str) -> Callable[..., str]:
    """A function of the messages and the template's variables."""
    try:
        if len(text) > _MOST_CHARACTERS or any(islice(_JINJA.lex(text), _MOST_TOKENS, None)):
            raise LimitError(
                f"the chat template has over {_MOST_CHARACTERS:,} characters or {_MOST_TOKENS:,} Jinja tokens"
            )
        template = _JINJA.from_string(_Meter().visit(_JINJA.parse(text)).set_environment(_JINJA))
    except jinja2.TemplateSyntaxError as error:
        raise GrammarError(
            f"the chat template is not valid Jinja: line {error.lineno}: {error.message}"
        ) from None
    except (RecursionError, SyntaxError):  # Python has limits on the code that Jinja writes.
        raise LimitError("the chat template is nested too deeply") from None

    def render(messages: Sequence[Any], **variables: Any) -> str:
        # Templates look through all messages for each, and copy the prompt so far as they add to it.
        count, size = len(messages), len(repr((messages, variables)))
        steps = _FREE_STEPS + 4 * size + count * (20 * count + size // 10)
        token = _allowance.set([steps * _STEP + 8 * len(text)])
        try:
            return template.render({**variables, "messages": messages})
        except MemoryError:
            raise LimitError("the chat template ran out of memory") from None
        finally:
            _allowance.reset(token)

    return render
