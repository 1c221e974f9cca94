"""URLs, addresses and the other strings for which Pydantic names a format of its own."""

from __future__ import annotations

import re
import string
import zoneinfo
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

_HEX = "[0-9a-fA-F]"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
# No label has two hyphens in a row, since `xn--` must be Punycode. The last must not be a number.
_LABEL_END = r"(?:-?[A-Za-z0-9])"
_HOST = rf"(?:(?:[A-Za-z0-9]{_LABEL_END}{{0,30}}\.)*[A-Za-z]{_LABEL_END}{{0,30}}|{_IPV4}|\[::1\])"
_PORT = r"(?::(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d))?"
_URL_TEXT = rf"(?:[\w.~!$&()*+,;=:@/-]|%{_HEX}{{2}})"
_RESERVED_DOMAINS = "arpa|invalid|local|localhost|onion|test"
_EMAIL = (
    r"[\w%+'-]{1,30}(?:\.[\w%+'-]{1,15}){0,2}@"
    rf"(?:[A-Za-z0-9]{_LABEL_END}{{0,20}}\.){{1,4}}(?!(?i:{_RESERVED_DOMAINS})\b)[A-Za-z]{{2,20}}"
)
_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"

COMPLEX = rf"^-?{_NUMBER}(?:j|[+-]{_NUMBER}j)?$"
BYTE_SIZE = rf"^{_NUMBER}(?: ?(?:[kmgtpeKMGTPE]i?)?[bB])?$"
HEX_BYTES = f"^(?:{_HEX}{{2}})*$"


def url(schema: Mapping[str, Any]) -> Json:
    schemes = schema.get("allowed_schemes")
    tail = rf"(?:/{_URL_TEXT}*)?(?:\?(?:{_URL_TEXT}|\?)*)?(?:#{_URL_TEXT}*)?"
    user = "" if schema.get("strict") else r"(?:[\w.~-]+(?::[\w.~-]+)?@)?"
    host = _HOST + _PORT
    hosts = f"{host}(?:,{host})*" if schema["type"] == "multi-host-url" else host
    named = "|".join(re.sub(r"[+.]", r"\\\g<0>", name) for name in schemes or () if name != "file")
    options = [f"(?:{named if schemes else '(?!file:)[a-z][a-z0-9+.-]{0,20}'})://{user}{hosts}{tail}"]
    if schemes == ["file"]:
        options = []
    if not schema.get("host_required") and schema["type"] == "url":
        hostless = [name for name in schemes or ["file"] if name.startswith(("file", "sqlite"))]
        options += [rf"{re.escape(name)}:///(?![A-Za-z]:|/){_URL_TEXT}*" for name in hostless]
        options += [] if schemes else [rf"(?:mailto|tel|urn):(?!/){_URL_TEXT}+"]
    # Pydantic may add a slash for an empty path before it measures.
    length = {"maxLength": schema["max_length"] - 1} if schema.get("max_length") else {}
    return {"type": "string", "pattern": f"^(?:{'|'.join(options)})$", **length}


def uuid(version: int) -> str:
    return f"^{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}$"


def base64(last_letters: str, *, of_ascii: bool) -> str:
    """`of_ascii` keeps the top bit of each byte clear, so that the bytes are text."""
    letters = string.ascii_uppercase + string.ascii_lowercase + string.digits + last_letters

    def without(bits: int) -> str:
        return (
            "["
            + "".join(it for value, it in enumerate(letters) if not value & bits).replace("-", r"\-")
            + "]"
        )

    first, second, third = (32, 8, 2) if of_ascii else (0, 0, 0)
    one, two = without(first), without(first) + without(second)
    end = f"{one}{without(second | 15)}==|{two}{without(third | 3)}="
    return f"^(?:{two}{without(third)}{without(0)})*(?:{end})?$"


def named(name: str) -> Json | None:
    """The keywords that stand in for one of Pydantic's formats."""
    if name == "zoneinfo":
        return {"enum": sorted(zoneinfo.available_timezones())}
    if name in ("email", "name-email"):
        mailbox = _EMAIL if name == "email" else f"(?:{_EMAIL}|[A-Za-z]+(?: [A-Za-z]+){{0,4}} <{_EMAIL}>)"
        return {"pattern": f"^{mailbox}$"}
    if (address := re.fullmatch("ipv(4|6|any)(address|interface|network)", name)) is None:
        return None
    options = []
    for version in address[1].replace("any", "46"):
        options.append({"format": f"ipv{version}"})
        if address[2] != "address":
            pattern = _ipv4_with_prefix if version == "4" else _ipv6_with_prefix
            options.append({"pattern": f"^(?:{pattern(address[2] == 'network')})$"})
    return {"anyOf": options}


def _ipv4_with_prefix(is_network: bool) -> str:
    """A network has no bit set after its prefix."""
    if not is_network:
        return rf"{_IPV4}/(?:[12]?\d|3[0-2])"

    def octet(bits: int) -> str:
        return _OCTET if bits >= 8 else f"(?:{'|'.join(map(str, range(0, 256, 256 >> max(bits, 0))))})"

    return "|".join(
        r"\.".join(octet(bits - used) for used in (0, 8, 16, 24)) + f"/{bits}" for bits in range(33)
    )


def _ipv6_with_prefix(is_network: bool) -> str:
    def prefix(least: int) -> str:
        return f"/(?:{'|'.join(map(str, range(least, 129)))})"

    def groups(least: int, most: int) -> str:
        return f"{_GROUP}(?::{_GROUP}){{{least - 1},{most - 1}}}"

    if not is_network:
        return f"(?:{groups(8, 8)}|(?:{groups(1, 4)})?::(?:{groups(1, 3)})?){prefix(0)}"
    return "|".join([f"::{prefix(0)}", *(f"{groups(n, n)}::{prefix(16 * n)}" for n in range(1, 8))])
