"""What the adapters for servers share."""

from .compiler import KINDS, Compiler, read_constraint, served_vocabulary
from .matcher import RequestMatcher
from .settings import Settings
from .step import fill_step

__all__ = [
    "KINDS",
    "Compiler",
    "RequestMatcher",
    "Settings",
    "fill_step",
    "read_constraint",
    "served_vocabulary",
]
