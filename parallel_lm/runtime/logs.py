"""Keeps the libraries' own logs from burying a message of ours."""

import logging
import sys


def report_faults_once() -> None:
    """Orbax raises a failed save, but each of its pending writes would print a traceback too."""

    def unraisable(report: "sys.UnraisableHookArgs") -> None:
        is_ctrl_c = report.exc_type is KeyboardInterrupt
        if not is_ctrl_c and str(report.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(report)

    sys.unraisablehook = unraisable
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
