"""Runs the command line, and turns its errors into a message and an exit code."""

import io
import os
import sys

from podium import __version__
from podium.cli import bootstrap, output, table
from podium.cli.process_tuning import tune_process
from podium.core.errors import PodiumError

_TYPER_INTERRUPTED = 130


def dispatch() -> None:
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        _choose(sys.argv[1:])
    except PodiumError as error:
        output.error(str(error))
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Without this, the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        output.error(f"{error.strerror or error}{where}. Fix that and try again.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(1)
    except SystemExit as end:
        sys.exit(1 if end.code == _TYPER_INTERRUPTED else end.code)


def _choose(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(f"podium {__version__}")
    elif arguments and arguments[0] in table.HELP_OPTIONS:
        print(table.overview())
    elif arguments or "_PODIUM_COMPLETE" in os.environ:
        from podium.cli.app import run_command

        run_command(arguments)
    else:
        bootstrap.open_console()
