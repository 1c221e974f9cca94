"""Reads a request: `declarations` reads its tools, and `request` what it asks of the turn."""

from maskwright.tools._request.request import Request as Request
from maskwright.tools._request.request import read_request as read_request
