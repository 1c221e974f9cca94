"""Python types, each with JSON that its grammar must accept. Only the type itself judges the outputs."""

import collections
import dataclasses
import enum
import ipaddress
import re
import uuid
from collections.abc import Hashable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import pydantic as p
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints
from typing_extensions import NotRequired, TypedDict


def where(kind: Any, **constraints: Any) -> Any:
    return Annotated[kind, Field(**constraints)]


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 20


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    lives: int = 9
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    tricks: list[str] = []


class Tag(BaseModel, frozen=True):
    code: str


class Stripped(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, str_min_length=2, val_json_bytes="hex")
    name: str = Field(alias="fullName")
    digest: bytes = Field(max_length=4)


class Tree(BaseModel):
    value: Decimal = Field(max_digits=4)
    children: list["Tree"] = []


class Entry(TypedDict):
    when: datetime
    note: NotRequired[str]


class Pair(NamedTuple):
    day: date
    count: int = 0


@p.dataclasses.dataclass(config=ConfigDict(extra="forbid"))
class Derived:
    start: time
    length: int = dataclasses.field(init=False, default=0)


class Strictly(BaseModel, strict=True):
    n: int
    d: Decimal
    t: datetime


class Ratio(float, enum.Enum):
    HALF = 0.5


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Trimmed(BaseModel, str_strip_whitespace=True):
    tags: set[str] = Field(min_length=2)


class Checked(BaseModel, validate_default=True):
    count: int = Field(0, gt=0)
    names: list[str] = Field(default_factory=list, min_length=1)
    size: Size = Size.SMALL


def pet(discriminator: Any) -> Any:
    return Annotated[
        Annotated[Cat, p.Tag("cat")] | Annotated[Dog, p.Tag("dog")], p.Discriminator(discriminator)
    ]


def pairs(kind: Any) -> Any:
    return where(set[kind], min_length=2)


LOWER = Annotated[str, StringConstraints(to_lower=True, max_length=2)]
INDIA = timezone(timedelta(hours=5, minutes=30))
KEPT = AfterValidator(lambda value: value)

CASES: dict[str, tuple[Any, list[str]]] = {
    "int": (where(int, gt=-5, le=1000, multiple_of=7), ["994"]),
    "float": (where(float, gt=0, lt=1), ["0.25"]),
    "float in tenths": (where(float, multiple_of=0.1), ["0.3", "1200.7"]),
    "bounded union": (where(int | float, gt=1), ["2", "1.5"]),
    "StrictFloat": (p.StrictFloat, ["1.5"]),
    "Decimal": (Decimal, ["12.50", '"12.50"', '"-0.001"']),
    "money": (where(Decimal, max_digits=6, decimal_places=2, ge=0), ["9999.99", '"12.50"', "0", "4.5"]),
    "Decimal digits": (where(Decimal, max_digits=3), ["1.25", '"125"', '"0.125"']),
    "Decimal places": (where(Decimal, decimal_places=2), ["1234567.89", '"7"']),
    "Decimal below 1": (where(Decimal, max_digits=2, decimal_places=2), ["0.25", '"0.25"']),
    "Decimal wide": (where(Decimal, max_digits=30, decimal_places=10), ['"12345678901234567890.0123456789"']),
    "Decimal bounds": (where(Decimal, gt=Decimal("-1.5"), le=Decimal("20.05")), ['"-1.49"', '"20.050"', "3"]),
    "Decimal negative": (where(Decimal, lt=0), ['"-0.01"']),
    "Decimal steps": (where(Decimal, multiple_of=Decimal("0.05")), ["1.15"]),
    "Decimal after a validator": (Annotated[Decimal, KEPT, Field(gt=1, max_digits=3)], ['"1.01"']),
    "Fraction": (Fraction, ['"3/4"', "2"]),
    "Fraction bounds": (where(Fraction, gt=1, lt=3), ["2"]),
    "complex": (complex, ['"1+2j"']),
    "ByteSize": (p.ByteSize, ['"1.5 GiB"', "1024"]),
    "date": (date, ['"2024-02-29"']),
    "date bounds": (where(date, gt=date(2020, 2, 28), le=date(2021, 1, 9)), ['"2020-02-29"', '"2021-01-09"']),
    "PastDate": (p.PastDate, ['"1999-12-31"']),
    "FutureDate": (p.FutureDate, ['"2999-01-01"']),
    "datetime": (datetime, ['"2024-05-01T10:30:00"', '"2024-05-01T10:30:00.5+02:00"', '"2024-05-01 10:30"']),
    "NaiveDatetime": (p.NaiveDatetime, ['"2024-05-01T10:30:00"']),
    "AwareDatetime": (p.AwareDatetime, ['"2024-05-01T10:30:00Z"']),
    "PastDatetime": (p.PastDatetime, ['"2001-05-01T10:30:00"', '"2001-05-01T10:30:00-08:00"']),
    "FutureDatetime": (p.FutureDatetime, ['"2999-05-01T10:30:00Z"']),
    "datetime bounds": (
        where(datetime, gt=datetime(2024, 1, 1, 9), lt=datetime(2024, 1, 1, 9, 0, 2, 500)),
        ['"2024-01-01T09:00:00.1"', '"2024-01-01T09:00:02Z"'],
    ),
    "datetime bounds in a zone": (
        where(datetime, ge=datetime(2024, 1, 1, tzinfo=INDIA), le=datetime(2024, 1, 5, tzinfo=INDIA)),
        ['"2024-01-01T00:00:00+05:30"', '"2023-12-31T18:30:00Z"', '"2024-01-03T00:00:00-08:00"'],
    ),
    "time": (time, ['"10:30:00"', '"10:30"', '"10:30:00Z"']),
    "time bounds": (where(time, ge=time(9), lt=time(17, 30)), ['"09:00:00"', '"17:29:59.9"']),
    "timedelta": (timedelta, ['"P3DT4H"', '"PT1.5S"', '"-PT90M"', '"PT1H30S"']),
    "positive timedelta": (where(timedelta, gt=timedelta(0)), ['"PT1H30M"']),
    "timedelta bounds": (
        where(timedelta, ge=timedelta(minutes=-20), lt=timedelta(hours=36)),
        ['"PT1H30M"', '"P1D"', '"PT35H"', '"-PT20M"'],
    ),
    "ZoneInfo": (ZoneInfo, ['"Europe/Oslo"']),
    "UUID": (uuid.UUID, ['"123e4567-e89b-12d3-a456-426614174000"']),
    "UUID1": (p.UUID1, ['"123e4567-e89b-12d3-a456-426614174000"']),
    "UUID4": (p.UUID4, ['"123e4567-e89b-42d3-a456-426614174000"']),
    "UUID5": (p.UUID5, []),
    "AnyUrl": (p.AnyUrl, ['"s3://bucket/key"', '"mailto:bo@example.com"']),
    "HttpUrl": (p.HttpUrl, ['"https://www.example.com:8080/a/b.html?q=1&r=%20#top"', '"http://10.0.0.1"']),
    "FileUrl": (p.FileUrl, ['"file:///tmp/a.txt"']),
    "WebsocketUrl": (p.WebsocketUrl, ['"wss://example.com/feed"']),
    "PostgresDsn": (p.PostgresDsn, ['"postgresql+asyncpg://bo:pw@db:5432/shop"']),
    "RedisDsn": (p.RedisDsn, ['"redis://localhost:6379/0"']),
    "MongoDsn": (p.MongoDsn, ['"mongodb://a:1,b:2/shop"']),
    "EmailStr": (p.EmailStr, ['"bo.li+shop@mail.example.com"']),
    "NameEmail": (p.NameEmail, ['"Bo Li <bo@example.com>"']),
    "IPv4Address": (ipaddress.IPv4Address, ['"10.0.0.1"']),
    "IPv6Address": (ipaddress.IPv6Address, ['"::1"']),
    "IPv4Network": (ipaddress.IPv4Network, ['"172.16.0.0/12"']),
    "IPv6Network": (ipaddress.IPv6Network, ['"2001:db8::/32"']),
    "IPvAnyAddress": (p.IPvAnyAddress, ['"10.0.0.1"', '"::1"']),
    "IPvAnyInterface": (p.IPvAnyInterface, ['"10.0.0.1/24"', '"fe80::1/64"']),
    "IPvAnyNetwork": (p.IPvAnyNetwork, ['"10.0.0.0/8"']),
    "Path": (Path, ['"a/b.txt"']),
    "Pattern": (re.Pattern, ['"^a+$"']),
    "SecretStr": (where(p.SecretStr, min_length=3), ['"abc"']),
    "bytes": (where(bytes, min_length=1, max_length=3), ['"abc"']),
    "Base64Bytes": (p.Base64Bytes, ['"/+8="']),
    "Base64Str": (p.Base64Str, ['"aGVsbG8gd29ybGQ="']),
    "Base64UrlStr": (p.Base64UrlStr, ['"aGk_"']),
    "Json[int]": (p.Json[int], ['"12"']),
    "Rust's words": (where(str, pattern=r"^\w+ \d$"), ['"Zoë ٣"']),
    "Rust's non-words": (where(str, pattern=r"^\W[^\w\s][\D][\S-]$"), ['"!?a-"']),
    "Rust's boundaries": (where(str, pattern=r"^.\b.\B.$"), ['" éa"']),
    "Rust's own syntax": (where(str, pattern=r"(?i)\A[[:alpha:]&&[^a-f]]\pL\x{1F30A}\z"), ['"Gé🌊"']),
    "Python's pattern": (where(str, pattern=re.compile(r"^(?!x)[]a[]\w\W$", re.IGNORECASE)), ['"Aé!"']),
    "pattern after a validator": (Annotated[str, KEPT, Field(pattern="^a", max_length=3)], ['"ab"']),
    "stripped": (Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=3)], []),
    "config": (Stripped, ['{"fullName": "Bo", "digest": "00ff"}']),
    "int keys": (dict[where(int, ge=-3, lt=120), bool], ['{"-3": true, "119": false}']),
    "keys in steps": (dict[where(int, gt=0, multiple_of=5), bool], ['{"15": true}']),
    "float keys": (dict[float, int], ['{"1.5": 1}']),
    "bool keys": (dict[bool, int], ['{"true": 1}']),
    "Decimal keys": (dict[where(Decimal, max_digits=3), int], ['{"1.5": 1}']),
    "date keys": (dict[date, int], ['{"2024-01-01": 1}']),
    "UUID keys": (dict[p.UUID4, int], []),
    "address keys": (dict[p.IPvAnyAddress, int], ['{"::1": 1}']),
    "Enum keys": (dict[Colour, int], ['{"red": 1}']),
    "IntEnum keys": (dict[Size, int], ['{"20": 1}']),
    "Literal keys": (dict[Literal["a", 1], int], ['{"a": 1}']),
    "pattern keys": (dict[where(str, pattern="^k"), int], ['{"k1": 1}']),
    "union keys": (dict[int | date | None, int], ['{"1": 1, "2024-01-01": 2}']),
    "Counter": (collections.Counter[int], ['{"1": 2}']),
    "defaultdict": (collections.defaultdict[int, list[time]], ['{"1": []}']),
    "OrderedDict": (collections.OrderedDict[date, int], []),
    "deque": (where(collections.deque[int], max_length=2), ["[1, 2]"]),
    "Sequence": (where(Sequence[timedelta], min_length=1), []),
    "set of anything": (set, ['[1, "a"]']),
    "set of models": (where(set[Tag], min_length=2), ['[{"code": "a"}, {"code": "b"}]']),
    "set of trimmed strings": (Trimmed, ['{"tags": ["a", "a b"]}']),
    "set of lowered strings": (pairs(LOWER), ['["a", "é"]']),
    "set of URLs": (pairs(p.HttpUrl), ['["http://a.com/", "https://a.com:8080/B.html?q=1"]']),
    "set of paths": (pairs(Path), ['["/a/b", "../.a"]']),
    "set of decimals": (pairs(where(Decimal, max_digits=2)), ["[1.5, 2]"]),
    "set of numbers and truths": (where(set[int | bool], min_length=3), ["[0, 1, 2]"]),
    "set of floats": (pairs(float), ["[0.5, 1]"]),
    "ByteSize in long strings": (
        p.create_model("Disk", __config__={"str_min_length": 5}, size=(p.ByteSize, ...)),
        [],
    ),
    "lowered keys": (where(dict[LOWER, int], min_length=2), ['{"a": 1, "b": 1}']),
    "float enum keys": (dict[Ratio, int], ['{"0.5": 1}']),
    "IntFlag keys": (dict[Access, int], ['{"2": 1}']),
    "discriminator that reads a tag": (pet(lambda it: it.get("kind")), ['{"kind": "dog"}']),
    "discriminator that tests a key": (
        pet(lambda it: "cat" if "lives" in it else "dog"),
        ['{"lives": 1}', "{}"],
    ),
    "checked defaults": (Checked, ['{"count": 1, "names": ["a"]}']),
    "Hashable": (Hashable, ["1"]),
    "tuple": (tuple[Size, Colour, None], ['[1, "red", null]']),
    "NamedTuple": (Pair, ['["2024-01-01"]']),
    "TypedDict": (Entry, []),
    "dataclass": (Derived, ['{"start": "10:00:00"}']),
    "recursive": (Tree, ['{"value": 1, "children": [{"value": "2.5"}]}']),
    "tag with a default": (
        where(Cat | Dog, discriminator="kind"),
        ['{"lives": 1, "kind": "cat"}', '{"kind": "dog"}'],
    ),
    "Literal of bytes too": (Literal["a", b"b"], ['"a"']),
    "strict": (Strictly, []),
    "FiniteFloat": (p.FiniteFloat, ["1e30"]),
    "JsonValue": (p.JsonValue, ['{"a": [1]}']),
}

#: Types whose check no mask can make, with a word of the warning that names it.
WARNED: dict[str, Any] = {
    "validate_file": p.FilePath,
    "import_string": p.ImportString,
    "PaymentCardNumber": p.PaymentCardNumber,
    "Json": p.Json[list[int]],
    "keys": dict[tuple[int, int], int],
    "read back": enum.Enum("Corner", {"TOP": (0, 1)}),
    "type[": type[int],
    "hashable": set[Cat],
    "distinct": pairs(timedelta),
    "two spellings": pairs(Annotated[str, AfterValidator(str.lower)]),
    "one value": pairs(p.create_model("Frozen", __config__=ConfigDict(frozen=True), n=(int, 0))),
    "are hashable": dict[p.NameEmail, int],
    "frozen": set[tuple[int, list[int]]],
    "stays empty": dict[enum.Flag("Mode", ["READ", "WRITE"]), int],
    "IntEnum": dict[enum.Enum("Level", ["LOW"]), int],
    "none of": dict[Literal[1], int],
    "discriminator": pet(lambda it: "cat" if it.get("lives", 0) > 1 else "dog"),
    "config alters": p.create_model("Loud", __config__={"str_to_upper": True}, text=(p.Base64Str, ...)),
    "min_length": where(p.Base64Str, min_length=4),
    "AliasPath": p.create_model("Nested", first=(int, Field(validation_alias=p.AliasPath("all", 0)))),
}
