"""autokg data"""


def command() -> None:
    """To be written.

    \b
    autokg data
    """
    raise NotImplementedError
