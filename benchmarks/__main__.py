"""Time gpuscreen beside the alternatives, and print Markdown tables with the targets."""

import argparse
import pkgutil
from pathlib import Path

# Imported when needed, since a machine with a GPU may have only the numeric libraries.
TABLES = {
    "defaults": "defaults:tables",
    "shapes": "survey:shapes",
    "jobs": "cpu:jobs",
    "differential": "differential:tables",
    "memory": "survey:memory",
    "modules": "modules:tables",
    "reading": "reading:tables",
    "mixture": "mixture:tables",
    "service": "service:tables",
    "commands": "service:command_table",
    "gpu": "gpu:tables",
}
"""Those that have targets."""
FURTHER_TABLES = {
    "screens": "cpu:screens",
    "tools": "cpu:other_tools",
    "plots": "plots:tables",
    "page": "page:tables",
}


def main() -> None:
    every = TABLES | FURTHER_TABLES
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="Real matrices, in place of the simulated dense ones."
    )
    parser.add_argument(
        "--tables", nargs="+", choices=every, default=TABLES, help="By default, those with targets."
    )
    given = parser.parse_args()
    for name in given.tables:
        print(f"\n## {name}", flush=True)
        pkgutil.resolve_name(f"benchmarks.{every[name]}")(given.files)


if __name__ == "__main__":
    main()
