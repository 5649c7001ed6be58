"""autokg experiment import"""


def command() -> None:
    """To be written.

    \b
    autokg experiment import
    """
    raise NotImplementedError
