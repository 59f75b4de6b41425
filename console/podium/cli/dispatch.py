"""Choosing a command, and what happens to its errors."""

import io
import os
import sys

from podium import __version__
from podium.cli import bootstrap, output, quick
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
        output.complain(str(error))
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        output.complain(f"{error.strerror or error}{where}. Mend that and try again.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(1)
    except SystemExit as end:
        sys.exit(1 if end.code == _TYPER_INTERRUPTED else end.code)


def _choose(arguments: list[str]) -> None:
    completing = "_PODIUM_COMPLETE" in os.environ
    if arguments == ["--version"]:
        print(f"podium {__version__}")
    elif arguments in (["runs"], ["runs", "--json"]):
        bootstrap.wait(quick.list_runs(as_json="--json" in arguments))
    elif not arguments and not completing:
        sys.exit(quick.console())
    else:
        from podium.cli.app import app, with_default

        app(args=arguments if completing else with_default(arguments), prog_name="podium")
