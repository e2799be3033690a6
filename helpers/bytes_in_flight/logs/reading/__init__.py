"""The parts of a log, each with its own reader. logs/reader.py puts them together."""


class NotUnderstood(Exception):
    """Its text is the reason, and follows the word "because"."""
