"""Errors whose message is meant for the user."""


class InputError(ValueError):
    """A file, option or setting that cannot be used. The message is one line that names the cause."""


class SamplingError(RuntimeError):
    """A run that cannot go on. Its committed draws are kept."""
