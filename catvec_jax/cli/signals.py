"""SIGTERM and SIGHUP stop a command as Ctrl-C does. The library leaves signals alone."""

import math
import signal
import time
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def stopping_tidily() -> AbstractContextManager[None]:
    """Within this, those signals raise `KeyboardInterrupt`."""
    latest = -math.inf

    def interrupt(*_: object) -> None:
        # `timeout` and a closing terminal signal twice. The second must not stop the tidying up.
        nonlocal latest
        if time.monotonic() - latest > 1:
            latest = time.monotonic()
            raise KeyboardInterrupt

    return _handled(_STOPS, interrupt)


def stopping_at_once() -> AbstractContextManager[None]:
    """For a long wait outside Python, where no handler would run. Ours are put back after it."""
    return _handled([signal.SIGINT, *_STOPS], signal.SIG_DFL)


@contextmanager
def _handled(signals: Sequence[signal.Signals], handler: Any) -> Generator[None]:
    """A signal that is ignored, as `nohup` has SIGHUP, stays so."""
    heeded = [one for one in signals if signal.getsignal(one) != signal.SIG_IGN]
    before = {one: signal.signal(one, handler) for one in heeded}
    try:
        yield
    finally:
        for one, old in before.items():
            signal.signal(one, old)
