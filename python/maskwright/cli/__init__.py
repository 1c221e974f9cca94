"""The `maskwright` command. Results go to stdout, progress and errors to stderr."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from ._arguments import parse_arguments
from ._check import check
from ._explain import explain
from ._generate import generate
from ._sample import sample

__all__ = ["main"]

_COMMANDS = {"generate": generate, "check": check, "sample": sample, "explain": explain}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, 1 for a rejected text, or 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe gets UTF-8 whatever the locale is; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        arguments = parse_arguments(argv)
        status = _COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes stdout again when it exits, and would report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError) as error:
        print("maskwright:", " ".join(filter(None, str(error).splitlines())), file=sys.stderr)
        return 2
    return status
