"""The `mixlib` command."""

import argparse
import io
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from mixlib.workbook.running.project import copy_notebooks
from mixlib.workbook.running.run import NotebookError, notebooks
from mixlib.workbook.running.site.build import render_site
from mixlib.workbook.table.answers import predict


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mixlib", description="Run the workbook, or answer a table.")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("reproduce", help="run notebooks, and write their tables and figures")
    run.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(notebooks())} (default: all)")
    run.add_argument(
        "--out", type=Path, metavar="DIR", help="default: figures/, or results/ if a parameter is changed"
    )
    run.add_argument(
        "-p",
        nargs=2,
        action="append",
        default=[],
        dest="parameters",
        metavar=("NAME", "VALUE"),
        help="set a parameter, in each chosen notebook that has it",
    )
    run.add_argument("--jobs", type=int, default=1, metavar="N", help="notebooks to run at once (default: 1)")

    answer = commands.add_parser("predict", help="answer a table's rows with a saved model")
    answer.add_argument("model", type=Path, metavar="MODEL", help="such as results/your-data/model.mixlib")
    answer.add_argument("table", type=Path, metavar="TABLE", help="a CSV, compressed CSV or Excel file")
    answer.add_argument("--out", type=Path, metavar="ANSWERS.csv", help="default: beside TABLE")
    answer.add_argument("--decimal", choices=[".", ","], default="", help="if numbers can be read both ways")
    answer.add_argument("--encoding", default="utf-8", help="of a CSV file (default: utf-8)")

    copy = commands.add_parser("copy", help="copy the notebooks out, for editing")
    copy.add_argument("folder", type=Path, metavar="DIR")

    site = commands.add_parser("site", help="build the manual, the API and the notebooks as a site")
    site.add_argument("folder", type=Path, nargs="?", default="site", metavar="DIR", help="default: site/")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    logging.getLogger("papermill").addHandler(logging.NullHandler())  # it would call a stopped kernel dead
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label that the terminal lacks must not stop a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if options.command == "reproduce":
            from mixlib.workbook.running.reproduce import reproduce  # papermill is slow to import

            out = reproduce(options.names, options.out, dict(options.parameters), options.jobs)
            print(f"The results are in {out}")
        elif options.command == "predict":
            print(predict(options.model, options.table, options.out, options.decimal, options.encoding))
        elif options.command == "copy":
            copy_notebooks(options.folder)
            print(f"The notebooks are in {options.folder}")
        else:
            print(f"Open {render_site(options.folder)}")
    except (ValueError, OSError, NotebookError) as error:
        sys.exit(f"mixlib: {error}")
    except KeyboardInterrupt:
        print("mixlib: interrupted.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
