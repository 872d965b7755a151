"""The `railedge` command. Each folder adds its own through an entry point, so edge imports none."""

import io
import os
import sys
from importlib import metadata
from typing import Annotated, cast

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, log_to_stderr, logger

_EXTRAS = dict.fromkeys(["torch", "onnx", "optuna", "matplotlib", "sklearn"], "train")
_EXTRAS |= dict.fromkeys(["h5py", "nptdms", "pyarrow"], "files")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(metadata.version("railedge"))
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Rail corrugation, remaining life and trend, from accelerometers on an inspection car."""


def main() -> None:
    log_to_stderr()
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for entry in metadata.distribution("railedge").entry_points.select(group="railedge.commands"):
        app.add_typer(entry.load())
    # The arrays are small, and a BLAS thread pool would only compete with the port's reader.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # results are UTF-8 in any locale
    try:
        app(prog_name="railedge")
    except RailedgeError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        _fail(f"this command needs {error.name}. Install railedge with the extra `{_EXTRAS[error.name]}`.")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except Exception as error:
        from railedge.edge.log.database import DatabaseError  # it imports NumPy, which help does not need

        if not isinstance(error, DatabaseError):
            raise
        _fail(f"the log cannot be used: {error}. Check the disk, and the file that --log names.")


def _fail(message: str) -> None:
    logger.error(f"Error: {message}")
    sys.exit(1)
