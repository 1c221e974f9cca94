"""What a server does to a chat stream's deltas: cutting them at `stop` strings, and joining them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

Delta = dict[str, Any]


class StopStrings:
    """Ends content and reasoning at the first of `stop`, and holds back what may be the start of one.

    With `keep`, the text includes the string that ended it.
    """

    def __init__(self, stop: str | Iterable[str] | None, keep: bool = False) -> None:
        self._stops = [text for text in ([stop] if isinstance(stop, str) else stop or ()) if text]
        self._keep, self._key, self._held = keep, "", ""
        self.was_found = False

    def apply(self, deltas: Iterable[Delta], *, is_last: bool) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            if self.was_found:
                break
            ((key, value),) = delta.items()
            if key != self._key:
                passed += self._release(len(self._held))
                self._key = key
            passed += self._read(value) if isinstance(value, str) else [delta]
        return passed + self._release(len(self._held)) if is_last else passed

    def _read(self, text: str) -> list[Delta]:
        held = self._held = self._held + text
        if ends := [held.index(stop) + len(stop) * self._keep for stop in self._stops if stop in held]:
            self.was_found, self._held = True, held[: min(ends)]
            return self._release(min(ends))
        may_start = (at for at in range(len(held)) if any(stop.startswith(held[at:]) for stop in self._stops))
        return self._release(next(may_start, len(held)))

    def _release(self, length: int) -> list[Delta]:
        text, self._held = self._held[:length], self._held[length:]
        return [{self._key: text}] if text else []


def join_deltas(deltas: Iterable[Delta]) -> Delta:
    """One delta that says what these do, with one entry for each call."""
    texts: dict[str, list[str]] = {}
    calls: dict[int, list[Delta]] = {}
    for delta in deltas:
        for key, value in delta.items():
            if key == "tool_calls":
                for call in value:
                    calls.setdefault(call["index"], []).append(call)
            else:
                texts.setdefault(key, []).append(value)
    joined: Delta = {key: "".join(parts) for key, parts in texts.items()}
    return joined | {"tool_calls": list(map(_join_call, calls.values()))} if calls else joined


def _join_call(parts: list[Delta]) -> Delta:
    kind, field = ("custom", "input") if "custom" in parts[0] else ("function", "arguments")
    return {**parts[0], kind: {**parts[0][kind], field: "".join(part[kind][field] for part in parts)}}
