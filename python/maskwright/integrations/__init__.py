"""Adapters for inference libraries. Each imports its library only when it is itself imported."""
