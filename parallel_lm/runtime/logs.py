"""Keeps the libraries' own logs from burying a message of ours."""

import logging
import sys


def report_faults_once() -> None:
    """Orbax and gcsfs raise an error when a write fails, but would also log tracebacks of it."""

    def unraisable(report: "sys.UnraisableHookArgs") -> None:
        is_ctrl_c = report.exc_type is KeyboardInterrupt
        if not is_ctrl_c and str(report.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(report)

    sys.unraisablehook = unraisable
    for name in ("absl", "asyncio", "gcsfs"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
