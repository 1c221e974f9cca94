"""Sends many distinct schemas through one Masker on several threads, and watches its memory.

Each schema has its own keys, pattern and bounds, and a valid instance is replayed on it. A new
Masker then does the same on one thread. The exit status is 1 if any schema's masks differ between the
two runs.
"""

import argparse
import json
import resource
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from string import ascii_lowercase
from time import perf_counter
from typing import Any

import numpy as np

import maskwright as mw
from support import workloads

Encode = Callable[[str], list[int]]


def generate(number: int) -> tuple[dict[str, Any], str]:
    """A schema that no other number gives, and an instance of it."""
    random = Random(number)
    code, note, prefix, choice = ("".join(random.choices(ascii_lowercase, k=3)) for _ in range(4))
    low, digits = random.randrange(999), random.randint(1, 3)
    bounded = {"type": "integer", "minimum": low, "maximum": low + random.randint(1, 9999)}
    pattern = f"^{prefix}[0-9]{{{digits},{digits + random.randrange(9)}}}$"
    text = {"enum": ["none", choice]} if number % 2 else {"type": "string", "maxLength": low + 4}
    fields = {
        f"n{number}": (bounded, low + 1),
        code: ({"type": "string", "pattern": pattern}, prefix + "7" * digits),
        note.title(): (text, "none"),
    }
    schema = {
        "type": "object",
        "properties": {key: field for key, (field, _) in fields.items()},
        "required": list(fields)[: random.randint(1, len(fields))],
        "additionalProperties": random.random() < 0.25,
    }
    return schema, json.dumps({key: value for key, (_, value) in fields.items()}, separators=(",", ":"))


def digest_masks(masker: mw.Masker, encode: Encode, number: int) -> tuple[int, int]:
    """A checksum of every mask on the way through an instance, and the cache's size afterwards."""
    schema, text = generate(number)
    tokens = [*encode(text), masker.vocabulary.stop_token_ids[0]]
    matcher = masker.compile(mw.Grammar.json_schema(schema)).matcher()
    # Rows of an even width can be read as 64-bit words.
    masks = np.empty((len(tokens), 2 * -(-masker.vocabulary.size // 64)), np.int32)
    for row, token in enumerate(tokens):
        matcher.fill_bitmask(masks, row)
        if not matcher.accept_token(token):
            raise AssertionError(f"schema {number} refuses {text}")
    # Summing along rows and along columns is much quicker than hashing the masks, and shows where a bit is.
    words = masks.view(np.uint64)
    return zlib.crc32(words.sum(axis=0), zlib.crc32(words.sum(axis=1))), masker.cache_info().bytes


def soak(masker: mw.Masker, encode: Encode, count: int, threads: int) -> Iterator[list[tuple[int, int]]]:
    """Yields `digest_masks` of the first `count` schemas, in up to ten stages."""
    digest, stage = partial(digest_masks, masker, encode), -(-count // 10)
    with ThreadPoolExecutor(threads) as executor:
        for start in range(0, count, stage):
            numbers = range(start, min(start + stage, count))
            shares = [executor.submit(list, map(digest, numbers[i::threads])) for i in range(threads)]
            results: list[Any] = [None] * len(numbers)
            for i, share in enumerate(shares):
                results[i::threads] = share.result()
            yield results


def resident_bytes() -> int:
    """Resident memory now on Linux, and at its peak on macOS."""
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def watch(masker: mw.Masker, encode: Encode, count: int, threads: int) -> np.ndarray:
    """Prints a row for each stage, and returns each schema's checksum and cache size."""
    print(f"\nThreads: {threads}\n\n| schemas | seconds | resident MB | cache MB | hits | misses |")
    print("|--:" * 6 + "|")
    began, results = perf_counter(), np.empty((0, 2), np.int64)
    for stage in soak(masker, encode, count, threads):
        results, cache = np.concatenate([results, stage]), masker.cache_info()
        memory = f"{resident_bytes() / 1e6:,.0f} | {cache.bytes / 1e6:,.1f}"
        lookups = f"{cache.hits:,} | {cache.misses:,}"
        print(f"| {len(results):,} | {perf_counter() - began:.1f} | {memory} | {lookups} |", flush=True)
    print(f"\nDigest of the masks: {zlib.crc32(results[:, 0].tobytes()):08x}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--cache-bytes", type=int, default=64 << 20)
    parser.add_argument("--vocabulary", choices=workloads.VOCABULARIES, default="llama3")
    arguments = parser.parse_args()
    if min(arguments.count, arguments.threads) < 1:
        parser.error("--count and --threads must be at least 1")
    encoding, stop = workloads.load_vocabulary(arguments.vocabulary)
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stop)
    new_masker = partial(mw.Masker, vocabulary, cache_bytes=arguments.cache_bytes)

    shared, alone = (
        watch(new_masker(), encoding.encode_ordinary, arguments.count, threads)
        for threads in (arguments.threads, 1)
    )
    largest = max(shared[:, 1].max(), alone[:, 1].max())
    print(f"\nThe cache counted at most {largest:,} bytes, of {arguments.cache_bytes:,} allowed.")
    if len(different := np.flatnonzero(shared[:, 0] != alone[:, 0])):
        sys.exit(f"The masks of {len(different):,} schemas differ, first those of schema {different[0]}.")
    print("The two runs' digests agree on every schema.")


if __name__ == "__main__":
    main()
