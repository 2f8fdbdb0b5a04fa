"""What both commands share: `--version`, the log, and exit codes."""

import logging
import sys
import traceback
from typing import Annotated

import typer

from lm_eval_bias_tasks import __version__, terminal
from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import BiasTasksError, storing
from lm_eval_bias_tasks.messages import logger

FAILED, UNUSABLE = 1, 2


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def new_app(about: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback(help=about)
    def _options(
        version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
    ) -> None:
        pass

    return app


def run(app: typer.Typer, name: str) -> None:
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    terminal.tidy_log(logger)
    try:
        with storing():
            app(prog_name=name)
    except BiasTasksError as error:
        terminal.error(str(error))
        sys.exit(UNUSABLE)
    except Exception:  # Python's own exit code, 1, would read as a failed check
        sys.stderr.write(terminal.visible(traceback.format_exc()))
        sys.exit(UNUSABLE)
    finally:
        logger.removeHandler(handler)


moved.keep(__name__)
