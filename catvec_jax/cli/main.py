"""The `catvec` command. The library's names are imported on first use, so `--help` loads no JAX."""

import gc
import logging
import os
import re
import sys
from typing import Annotated

import typer

from catvec_jax.cli import analyse, judge, learn, organise, serving, use
from catvec_jax.cli.compilation import keep_compiled_code
from catvec_jax.cli.signals import stopping_tidily
from catvec_jax.cli.terminal import note, write_any_character
from catvec_jax.errors import CatvecError
from catvec_jax.version import __version__

_JAX_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|Out of memory")

app = typer.Typer(
    help="Learn vectors for words, items and categories, and file new items.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

GROUPS = {
    "Make and change a model": (learn.train, learn.update, learn.join),
    "File items, and find like ones": (use.predict, use.similar, use.embed, use.export),
    "Keep a catalogue in order": (judge.audit, organise.duplicates, organise.pick, organise.match),
    "Judge a model": (judge.info, judge.evaluate, analyse.report),
    "Ship a model": (learn.shrink, serving.serve),
    "Analyse texts": (analyse.keywords, analyse.communities, analyse.usage),
}
for group, commands in GROUPS.items():
    for command in commands:
        app.command(rich_help_panel=group)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"catvec {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the release.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


@app.command(
    add_help_option=False,
    rich_help_panel="For implementers",
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def conform(ctx: typer.Context) -> None:
    """Check catvec_jax, or your own implementation, against the reference."""
    from catvec_reference.conform.main import main as run_kit

    raise typer.Exit(run_kit(ctx.args))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def main() -> None:
    gc.set_threshold(200_000)  # by default, looking for cycles takes a tenth of a short run
    keep_compiled_code()
    write_any_character()
    logging.getLogger("catvec_jax").handlers = [_Notes()]
    try:
        with stopping_tidily():
            app(prog_name="catvec")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (CatvecError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
    except (MemoryError, RuntimeError, ValueError) as error:
        # JAX has no class of error for running out of memory.
        if not (isinstance(error, MemoryError) or _JAX_OUT_OF_MEMORY.search(str(error))):
            raise
        note("Error: out of memory. Lower --dim or --batch-size, or raise --min-count.")
        sys.exit(1)
