"""How a grammar was made, so that it can be built late, and pickled although a native one cannot be.

A recipe may be nested to any depth, so nothing here recurses.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from maskwright import _native as native

# A recipe in a pickle, where operands are the places of earlier steps.
Step = tuple[str, tuple[Any, ...], list[int] | None]


class Recipe:
    """A native constructor's name, its arguments, and the recipes of the grammars that it takes last."""

    __slots__ = ("arguments", "built", "constructor", "operands")

    def __init__(
        self, constructor: str, arguments: tuple[Any, ...], operands: Sequence[Recipe] | None
    ) -> None:
        self.constructor, self.arguments, self.operands = constructor, arguments, operands
        self.built: native.Grammar | None = None

    def build(self) -> native.Grammar:
        if self.built is None:
            for part, operands in _bottom_up(self, _operands_to_build):
                if part.built is None:
                    part.construct(operands)
        assert self.built is not None
        return self.built

    def construct(self, operands: Sequence[Recipe] | None) -> None:
        """Calls the constructor on `operands`: this recipe's own, or a flatter list that means the same."""
        if self.constructor == "refuse":  # A grammar that still lacks a part. The argument says which.
            raise native.GrammarError(*self.arguments)
        constructor = getattr(native.Grammar, self.constructor)
        if operands is None:
            self.built = constructor(*self.arguments)
        else:
            self.built = constructor(*self.arguments, [part.built or part.build() for part in operands])

    def with_arguments(self, change: Callable[[Any], Any]) -> Recipe:
        """A copy with `change` applied to every argument. The parts that it leaves alone stay built."""
        copies: dict[int, Recipe] = {}
        for part, operands in _bottom_up(self, lambda part: part.operands):
            arguments = tuple(map(change, part.arguments))
            inner = operands and [copies[id(operand)] for operand in operands]
            is_same = all(
                map(operator.is_, (*arguments, *(inner or ())), (*part.arguments, *(operands or ())))
            )
            copies[id(part)] = part if is_same else Recipe(part.constructor, arguments, inner)
        return copies[id(self)]

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because pickle would recurse once for each level of a nested one.
        return _from_steps, (_to_steps(self),)


def _to_steps(recipe: Recipe) -> list[Step]:
    places: dict[int, int] = {}
    steps: list[Step] = []
    for part, operands in _bottom_up(recipe, lambda part: part.operands):
        places[id(part)] = len(steps)
        indices = None if operands is None else [places[id(operand)] for operand in operands]
        steps.append((part.constructor, part.arguments, indices))
    return steps


def _from_steps(steps: list[Step]) -> Recipe:
    """Pickles know this function by its name."""
    parts: list[Recipe] = []
    for constructor, arguments, indices in steps:
        parts.append(Recipe(constructor, arguments, None if indices is None else [parts[i] for i in indices]))
    return parts[-1]


def _operands_to_build(recipe: Recipe) -> Sequence[Recipe] | None:
    """The operands of a recipe that is not built yet, with a chain of one operator made flat."""
    if recipe.built is not None or recipe.operands is None:
        return None
    if recipe.constructor not in ("sequence", "any_of"):
        return recipe.operands
    flat, opened, waiting = [], set(), [recipe]
    while waiting:
        part = waiting.pop()
        # A part is opened once, or `g = g + g` in a loop would make an exponential list.
        is_link = part.constructor == recipe.constructor and part.built is None
        if part is recipe or (is_link and id(part) not in opened):
            opened.add(id(part))
            waiting.extend(reversed(part.operands or ()))
        else:
            flat.append(part)
    return flat


def _bottom_up(
    root: Recipe, operands_of: Callable[[Recipe], Sequence[Recipe] | None]
) -> Iterator[tuple[Recipe, Sequence[Recipe] | None]]:
    """Each part of `root` once, after its operands and together with them."""
    found: dict[int, Sequence[Recipe] | None] = {}
    waiting = [(root, False)]
    while waiting:
        part, is_ready = waiting.pop()
        if is_ready:
            yield part, found[id(part)]
        elif id(part) not in found:
            operands = found[id(part)] = operands_of(part)
            waiting.append((part, True))
            waiting.extend((operand, False) for operand in reversed(operands or ()))
