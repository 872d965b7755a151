"""The one kind of error that reaches a user as a message and not as a traceback."""


class RailedgeError(Exception):
    """A mistake in what the user gave. The message names the cause and the remedy."""
