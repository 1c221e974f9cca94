"""Lets the text decide a number that the model is unsure of and has read only in part.

No mask stops a small model from writing 4 for "four dozen", or 9 for "ninety".
"""

from __future__ import annotations

import math

from maskwright import Matcher

from ._answer import Step
from ._evidence import WEIGHT, Evidence, weighted
from ._fields import agreement
from ._held import Held, Revised
from ._spellings import digits_of


def whole_number(held: Held, evidence: Evidence, matcher: Matcher, step: Step) -> Revised | None:
    """What to write in place of the held steps, if they are a number that `step` would end."""
    if not held.place or step.text[:1] not in ("", *" \n,]}"):
        return None
    meant = evidence.misread(held.begun, held.place.path, held.place.cases)
    if len(meant) != 1:
        return None
    steps = [*held.steps, step]
    rests = ["".join(it.text for it in held.steps[index:]) for index in range(len(steps))]
    own = math.prod(agreement(it, rests[n], is_first=n == 0, is_open=True) for n, it in enumerate(steps))
    doubt = 1 - weighted(own, 1 / WEIGHT)
    data = held.fitted(matcher, digits_of(meant[0])) if doubt > 0.5 else None
    return Revised.of(data, doubt) if data else None
