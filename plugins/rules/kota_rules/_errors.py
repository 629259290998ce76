"""What a condition's functions raise."""


class Unclear(Exception):
    """A value that could mean several things. The message never quotes it, since it goes to the history."""
