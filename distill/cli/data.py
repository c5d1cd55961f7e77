"""`distill data`: list the public data sets, or download them ahead of jobs that have no network."""

import argparse
from pathlib import Path

from distill.cli.console import print_table, say
from distill.data.catalog import CATALOG, entry_for, find, locate
from distill.files import default_data_dir


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="distill data", description="List or download the public data sets.")
    parser.add_argument("action", choices=["list", "get"])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(CATALOG)}; by default, all")
    parser.add_argument("--data-dir", type=Path, default=default_data_dir(), help="default: %(default)s")
    options = parser.parse_intermixed_args(arguments)
    entries = {name: entry_for(name) for name in options.names or CATALOG}
    data_dir = options.data_dir.expanduser()
    if options.action == "get":
        for name in entries:
            say(f"{name}: {locate(name, data_dir)}")
        return

    import pandas as pd

    rows = [
        (name, entry.kind, *(f"{count:,}" for count in entry.rows), str(find(name, data_dir) or "not downloaded"))
        for name, entry in entries.items()
    ]
    print_table(pd.DataFrame(rows, columns=["name", "kind", "full train", "full test", "folder"]))
