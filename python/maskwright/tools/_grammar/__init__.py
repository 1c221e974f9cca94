"""Writes the grammar of one turn, with the `marks` from which a stream reads it.

`build` is the way in. A `turn` holds `calls`, and those hold `arguments`. `harmony` has its own turns.
"""
