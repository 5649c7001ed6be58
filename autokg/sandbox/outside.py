"""The way out for a command that serves an agent. It runs in a sandbox, but must start the worker and other sandboxes.

Only autokg's own code holds this channel. In any other process, `call` just calls.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from autokg.base.errors import UserError, describe

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")

channel: "Connection | None" = None


def call(work: Callable[..., T], descriptor: int | None = None) -> T:
    """`work` must pickle. It is given the descriptor, if there is one."""
    if channel is None:
        return work() if descriptor is None else work(descriptor)
    from multiprocessing.reduction import send_handle

    channel.send((work, descriptor is not None))
    if descriptor is not None:
        send_handle(channel, descriptor, None)
    value, error = channel.recv()
    if error:
        raise UserError(error)
    return value


def answer(connection: "Connection") -> None:
    """Do what one `call` asks."""
    from multiprocessing.reduction import recv_handle

    work, has_descriptor = connection.recv()
    descriptors = [recv_handle(connection)] if has_descriptor else []
    reply: tuple[Any, str]
    try:
        reply = work(*descriptors), ""
    except Exception as error:
        reply = None, describe(error)
    for descriptor in descriptors:
        os.close(descriptor)
    connection.send(reply)
