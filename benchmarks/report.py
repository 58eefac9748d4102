"""What the commands share: their flags, and tables and plots that can go straight into the pages here."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from benchmarks.cases import DataError


class Report:
    """Prints tables as Markdown and saves plots. Given `docs`, it also writes them into the pages under it.

    A table's place in a page lies between `<!-- table NAME -->` and `<!-- end -->`.
    """

    def __init__(self, plots: Path, docs: Path | None = None) -> None:
        self._plots = docs / "images" if docs else plots
        self._pages = sorted(docs.rglob("*.md")) if docs else []

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Show a table. Floats get three decimals, and NaN is left blank."""
        lines = [header, ["---"] * len(header), *rows]
        text = "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)
        print(f"{name}\n\n{text}", flush=True)
        place = re.compile(rf"(<!-- table {re.escape(name)} -->).*?(<!-- end -->)", re.DOTALL)
        for page in self._pages:
            content, found = place.subn(lambda old: f"{old[1]}\n\n{text}\n{old[2]}", page.read_text(encoding="utf-8"))
            if found:
                page.write_text(content, encoding="utf-8")

    def plot(self, name: str, figure: Figure) -> None:
        """Save a plot."""
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="0.92")
            axes.set_axisbelow(True)
        self._plots.mkdir(parents=True, exist_ok=True)
        figure.savefig(path := self._plots / f"{name}.png", dpi=100)
        print(f"wrote {path}", file=sys.stderr)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3f}"
    return "" if value is None else str(value).replace("|", r"\|")


def signed(value: float, decimals: int = 3) -> str:
    """Format a difference; one that rounds to nothing is not negative."""
    return f"{round(value, decimals) + 0.0:+.{decimals}f}"


def standard_error(values: ArrayLike) -> float:
    """Return the standard error of the mean, or NaN for a single value."""
    sample = np.asarray(values, float)
    return float(sample.std(ddof=1) / np.sqrt(len(sample))) if len(sample) > 1 else np.nan


def with_error(differences: ArrayLike) -> str:
    """Format the mean of paired differences with its standard error."""
    mean, error = signed(float(np.mean(np.asarray(differences, float)))), standard_error(differences)
    return mean if np.isnan(error) else f"{mean} ± {error:.3f}"


def parser_for(command: str, description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the flags that every benchmark has."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{command}", description=description)
    parser.add_argument(
        "--plots", type=Path, default=Path("build/benchmarks"), metavar="DIR", help="where plots go (%(default)s)"
    )
    parser.add_argument("--docs", type=directory, metavar="DIR", help="refresh the pages under DIR, such as benchmarks")
    return parser


def directory(text: str) -> Path:
    """Read a flag that names an existing directory."""
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text)


def run(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, measure: Callable[[argparse.Namespace, Report], None]
) -> None:
    """Run a benchmark, which ends with a message if its data cannot be read."""
    args = parser.parse_args(argv)
    try:
        measure(args, Report(args.plots, args.docs))
    except DataError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
