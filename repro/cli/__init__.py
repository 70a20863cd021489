"""The `repro` command. Results go to standard output, progress and errors to standard error."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from repro.cli.parser import build_parser
from repro.core.errors import OUT_OF_MEMORY, ReproError, unknown

__all__ = ["build_parser", "main"]

_GROUPS = ("computing", "storing", "reading", "building", "teaching")


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it would be cp1252
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    parser = build_parser()
    options, unrecognised = parser.parse_known_args(arguments)
    if unrecognised:
        chosen = parser._subparsers._group_actions[0].choices[options.command]  # type: ignore[union-attr,index]
        chosen.error(str(unknown("option", unrecognised[0], chosen._option_string_actions)))
    try:
        if options.imports:
            import_module("repro.runs.project").import_files(options.imports)
        groups = (import_module(f"{__name__}.{group}") for group in _GROUPS)
        group = next(each for each in groups if hasattr(each, options.command))
        status = getattr(group, options.command)(options)
        sys.stdout.flush()
        return int(status or 0)
    except KeyboardInterrupt:
        print(
            "\nStopped. At most a few minutes' training is lost: run the same command to resume.",
            file=sys.stderr,
        )
        return 130
    except BrokenPipeError:  # `repro ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ReproError, OSError, MemoryError) as error:
        print(
            f"repro: {OUT_OF_MEMORY if isinstance(error, MemoryError) else error}", file=sys.stderr
        )
        return 1
