"""autokg validation"""


def command() -> None:
    """To be written.

    \b
    autokg validation
    """
    raise NotImplementedError
