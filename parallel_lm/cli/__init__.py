"""The command line. Commands import what they need when they run, so that --help is quick."""

import errno
import importlib
import logging
import sys

import typer

from parallel_lm.allocator import reuse_freed_memory
from parallel_lm.errors import UserError
from parallel_lm.printable import visible

_COMMAND_MODULES = ("study", "corpus", "mixture", "training", "evaluation", "translation", "report")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Measure what parallel data buys a multilingual language model.",
        epilog="Start with: parallel-lm demo --out runs/demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in _COMMAND_MODULES:
        app.add_typer(importlib.import_module(f"{__name__}.{name}").commands)
    return app


def main() -> None:
    reuse_freed_memory()
    _report_faults_once()
    try:
        build_app()(prog_name="parallel-lm")
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno == errno.ENOSPC:
            _fail("the disk is full; make room, and the same command goes on")
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except SystemExit as stop:
        if stop.code == 130:
            print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise


def _report_faults_once() -> None:
    """Orbax raises a failed save, but each of its pending writes would print a traceback too."""

    def unraisable(report: "sys.UnraisableHookArgs") -> None:
        if str(report.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(report)

    sys.unraisablehook = unraisable
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _fail(message: str) -> None:
    print(f"error: {visible(message)}", file=sys.stderr)
    sys.exit(2)
