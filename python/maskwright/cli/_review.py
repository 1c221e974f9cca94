"""`maskwright review`: a run's rows as one HTML page, which needs nothing beside it."""

from __future__ import annotations

import contextlib
from argparse import Namespace
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from maskwright._bulk.columns import confidence_of, message_of, status_of
from maskwright._bulk.exact_json import loads, plain_dumps
from maskwright._bulk.kinds import escaped
from maskwright._bulk.prompts import as_text
from maskwright.tools._adapters import text_of

from ._files import open_file
from ._results import replacing, results_path, stored_rows
from ._terminal import show


def review(arguments: Namespace) -> int:
    name, stored_in = arguments.results, results_path(arguments.results)
    if stored_in.name != Path(name).name and not stored_in.exists():
        raise ValueError(f"cannot review {name} without {stored_in.name}, which its run wrote beside it")
    page = Path(arguments.output or Path(name).with_suffix(".review.html")).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--output {page}: the page's name must end in .html")
    before, after = resources.files(__package__).joinpath("_review.html").read_text("utf-8").split("/*DATA*/")
    with (
        open_file(str(stored_in)) as file,
        replacing(page) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as html,
    ):
        html.write(f'{before}{{"rows": [')
        enums: dict[str, list[str]] = {}
        try:
            for index, (_, _, stored) in enumerate(stored_rows(file)):
                enums |= {key: list(map(as_text, it)) for key, it in stored["run"].get("enums", {}).items()}
                html.write(",\n" * bool(index) + _embedded(_page_row(stored)))
        except ValueError as error:
            raise ValueError(f"{stored_in}: {error}") from None
        html.write(f'], "enums": {_embedded(enums)}, "name": {_embedded(Path(name).name)}}}{after}')
    show(str(page))
    return 0


def _embedded(value: Any) -> str:
    """JSON without `<`, so that nothing in it can end its script element."""
    return plain_dumps(value).replace("<", "\\u003c")


def _page_row(stored: dict[str, Any]) -> list[Any]:
    """A list, since names would be most of the page. Values are text, since JavaScript rounds numbers."""
    fields, quotes, status = stored.get("fields", {}), stored.get("quotes", {}), status_of(stored)
    values = _leaves(stored["output"], "") if "output" in stored else ()
    return [
        stored["row"],
        as_text(stored["id"]) if "id" in stored else None,
        status,
        confidence_of(stored) if status == "ok" else None,
        None if status == "ok" else [message_of(stored), stored.get("text")],
        _texts(stored.get("source")),
        [
            [pointer, None if value is None else as_text(value), fields.get(pointer, {}).get("probability")]
            + ([quotes[pointer][key] for key in ("in", "start", "end")] if pointer in quotes else [])
            for pointer, value in values
        ],
    ]


def _texts(source: Any) -> list[tuple[Any, str, str]]:
    """What the model read: for each text, the key by which a quote names it, its label and itself."""
    if isinstance(source, dict):
        return [(name, name, text) for name, text in source.items()]
    if not isinstance(source, list):
        return [] if source is None else [(0, "", source)]
    texts = []
    for index, message in enumerate(source):
        with contextlib.suppress(ValueError):  # The row's error says that a picture was refused.
            texts.append((index, message["role"], text_of(message.get("content"))))
    return texts


def _leaves(value: Any, pointer: str) -> Iterator[tuple[str, Any]]:
    if pointer.endswith("/function/arguments") and isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = loads(value)
    if value and isinstance(value, (dict, list)):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, f"{pointer}/{escaped(key)}")
    else:
        yield pointer, value
