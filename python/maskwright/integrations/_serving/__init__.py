"""What the adapters for servers share."""

from .compiler import KINDS, Compiler, read_constraint, served_vocabulary
from .matcher import RequestMatcher
from .settings import Settings

__all__ = ["KINDS", "Compiler", "RequestMatcher", "Settings", "read_constraint", "served_vocabulary"]
