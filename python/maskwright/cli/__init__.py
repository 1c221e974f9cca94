"""The `maskwright` command. Results go to stdout, progress and errors to stderr."""

from __future__ import annotations

import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from ._arguments import parse_arguments
from ._check import check
from ._explain import explain
from ._generate import generate
from ._review import review
from ._sample import sample
from ._terminal import progress

__all__ = ["main"]

_COMMANDS = {"generate": generate, "review": review, "check": check, "sample": sample, "explain": explain}
# How the library's messages name its options, and the flags for them.
_FLAGS = {"lenient=True": "--lenient", "documents=": "--document", "max_tokens=": "--max-tokens "}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, 1 for a rejected text or an answer with an error, or 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe gets UTF-8 whatever the locale is; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        arguments = parse_arguments(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: progress(f"warning: {message}")
            return _COMMANDS[arguments.command](arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes stdout again when it exits, and would report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError) as error:
        message = " ".join(filter(None, str(error).splitlines()))
        for option, flag in _FLAGS.items():
            message = message.replace(option, flag)
        progress(f"maskwright: {message}")
    except Exception:  # A chat template or a type's validator may have put anything in the message.
        progress(traceback.format_exc(), end="")
    return 2
