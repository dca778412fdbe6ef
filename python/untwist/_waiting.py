"""Runs the engine so that Ctrl-C is answered at once."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from untwist import _core

T = TypeVar("T")


def interruptible(work: Callable[[_core.Cancel], T]) -> T:
    """Python handles signals only in its main thread, and only between calls.

    So the work goes to another thread, which is told to stop if the waiting is cut short.
    """
    cancel = _core.Cancel()
    if threading.current_thread() is not threading.main_thread():
        return work(cancel)
    result: Future[T] = Future()
    threading.Thread(target=_fill, args=(result, partial(work, cancel)), daemon=True).start()
    try:
        return result.result()
    finally:
        cancel.set()


def _fill(result: Future[T], work: Callable[[], T]) -> None:
    try:
        result.set_result(work())
    except Exception as error:
        result.set_exception(error)
