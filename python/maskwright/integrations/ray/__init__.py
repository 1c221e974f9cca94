"""Answers each row of a Ray Data dataset. Scheduling, retries and checkpoints are Ray's."""

try:
    import ray.data  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'this needs {error.name}: pip install "maskwright[ray]"', name=error.name
    ) from None

from ._table import generate_table

__all__ = ["generate_table"]
