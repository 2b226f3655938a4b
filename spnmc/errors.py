"""The errors that users are meant to read."""


class SpnmcError(ValueError):
    """Bad input or a bad file. The message is one line that names the cause."""
