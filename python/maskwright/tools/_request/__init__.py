"""Reads a request: `declarations` and `functions` read its tools, and `request` what it asks of the turn."""
