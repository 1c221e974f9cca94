"""Fits a conversation to a chat template, so that the prompt agrees with the masks."""
