"""Adding to a server's own functions, where it has no interface for that.

The checks raise `AttributeError`, as a missing name does. Make them all before the first change.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any


def check_uses(function: Any, *names: str) -> None:
    """Rebinding a name that the server no longer reads would succeed, and change nothing."""
    for name in names:
        if not uses(function, name):
            raise AttributeError(f"{function.__qualname__} no longer uses {name}")


def uses(function: Any, name: str) -> bool:
    code = inspect.unwrap(function).__code__
    return name in code.co_names or name in code.co_varnames


def check_parameters(function: Any, *names: str) -> None:
    """`names` must be its first parameters, after any `self`."""
    found = [name for name in inspect.signature(function).parameters if name != "self"]
    if found[: len(names)] != list(names):
        raise AttributeError(f"{function.__qualname__} takes other arguments than {', '.join(names)}")


def replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """`function` gets the arguments that the attribute took: so no `cls`, for a class method."""
    replacement = functools.wraps(getattr(owner, name))(function)
    is_static = isinstance(inspect.getattr_static(owner, name), (staticmethod, classmethod))
    setattr(owner, name, staticmethod(replacement) if is_static else replacement)


def run_after(owner: Any, name: str, addition: Callable[..., None]) -> None:
    """`addition` gets the same arguments as the function."""
    original = getattr(owner, name)

    def function(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        addition(*arguments, **keywords)
        return result

    replace(owner, name, function)
