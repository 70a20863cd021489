"""Runs in one process take turns, because they share torch's random state and thread count.

A run that only replays CUDA graphs needs neither: its graphs have their own stream and random
state. It steps aside meanwhile, so that a worker with several threads fills one GPU with several
small networks.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator

from repro.lazy import torch

_TURN = threading.Lock()
_thread = threading.local()


def own_stream() -> torch.cuda.Stream:
    """This thread's stream on the current GPU. torch has 32, so each thread keeps to one."""
    return _stream_of(threading.get_ident(), torch.cuda.current_device())


@functools.cache
def _stream_of(thread: int, device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _generator() -> torch.Generator:
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device()]


@contextlib.contextmanager
def turn(device: torch.device) -> Iterator[None]:
    """Hold this for the whole of a run."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_TURN)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(torch.cuda.stream(own_stream()))
            _thread.outer = _generator().graphsafe_get_state()
            stack.callback(_generator().graphsafe_set_state, _thread.outer)
            stack.callback(delattr, _thread, "outer")
            _generator().graphsafe_set_state(torch.Generator(device))
        yield


@contextlib.contextmanager
def stepping_aside() -> Iterator[None]:
    """Let another run have its turn. The CPU's random state must be seeded anew afterwards."""
    if not hasattr(_thread, "outer"):
        yield
        return
    own = _generator().graphsafe_get_state()
    _generator().graphsafe_set_state(_thread.outer)
    _TURN.release()
    try:
        yield
        torch.cuda.current_stream().synchronize()
    finally:
        _TURN.acquire()
        _generator().graphsafe_set_state(own)
