"""Reads a turn back from the matcher that masks it.

The `follower` takes marks and bytes from the matcher, and the `reader` makes deltas of them. `stream`
is the public face of both. `deltas` and `chunks` do what a server needs before it sends them.
"""
