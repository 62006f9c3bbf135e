"""Time rulewise beside its peers on a folder of data sets, and print the results as Markdown tables.

A part is a module of this package with a function `run(folder)`.
"""

import argparse
import ast
import warnings
from importlib import import_module
from pathlib import Path

from rulewise import RulewiseWarning

sources = {path.stem: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
parts = {
    name: (ast.get_docstring(ast.parse(text)) or "").split("\n")[0]
    for name, text in sources.items()
    if "\ndef run(folder" in text
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__.split("\n")[0],
        epilog="parts:\n" + "\n".join(f"  {name:14}{summary}" for name, summary in parts.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, help="CSV files, gzipped or not, with the class in the last column")
    parser.add_argument("parts", nargs="*", help="the parts to run (default: all)")
    arguments = parser.parse_args()
    if strangers := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(strangers))}")
    warnings.simplefilter("ignore", RulewiseWarning)
    for name in arguments.parts or parts:
        print(f"\n## {parts[name]}\n", flush=True)
        try:
            import_module(f"benchmarks.{name}").run(arguments.folder)
        except ModuleNotFoundError as error:
            print(f"Skipped: {error}. See docs/benchmarks.md for how to install the peers.")
