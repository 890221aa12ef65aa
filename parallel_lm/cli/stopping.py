"""Ctrl-C ends a command with one line, at whatever moment it comes."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from signal import SIGINT

_STATUS = 128 + SIGINT
_SECONDS_TO_UNWIND = 3.0
_SHOW_CURSOR = "\x1b[?25h"


@contextlib.contextmanager
def stopping_on_ctrl_c(message: str) -> Iterator[None]:
    """An import can swallow a KeyboardInterrupt or turn it into another error, and a long call
    into a library holds it back. Every step survives a kill, so a command that goes on is ended."""
    pressed, ended = threading.Event(), threading.Event()
    signals, wakeup = os.pipe()

    def interrupt(*_: object) -> None:
        pressed.set()
        raise KeyboardInterrupt

    def watch() -> None:
        # A trainer takes the signal itself, to save first.
        while os.read(signals, 1)[0] != SIGINT or signal.getsignal(SIGINT) != interrupt:
            pass
        if not ended.wait(_SECONDS_TO_UNWIND):
            # Not through sys.stderr, which a live progress bar has taken over.
            os.write(2, (f"{_SHOW_CURSOR}\n" * os.isatty(2) + f"{message}\n").encode())
            os._exit(_STATUS)

    if signal.getsignal(SIGINT) is not signal.SIG_IGN:  # As a shell starts background jobs.
        signal.signal(SIGINT, interrupt)
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except BaseException as error:
        if not (pressed.is_set() or (isinstance(error, SystemExit) and error.code == _STATUS)):
            raise
        ended.set()
        print(message, file=sys.stderr)
        sys.exit(_STATUS)
