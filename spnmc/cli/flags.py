"""The groups of options that several commands share. The Python interface checks their values."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Sequence


def condition(text: str) -> str:
    if not set("=<>") & set(text):
        raise ArgumentTypeError(
            f"expected COLUMN=VALUE, COLUMN=A,B or, in quotes, a comparison such as 'age<18', not {text!r}"
        )
    return text


def assignment(text: str) -> tuple[str, str]:
    name, is_there, value = text.partition("=")
    if not is_there:
        raise ArgumentTypeError(f"{text!r} is not COLUMN=VALUE")
    return name, value


def kind(text: str) -> tuple[str | None, str]:
    column, equals, name = text.rpartition("=")
    return column if equals else None, name


def column_prior(text: str) -> tuple[str, float | list[float]]:
    column, _, numbers = text.rpartition("=")
    return column, one_or_all([float(number) for number in numbers.split(",")])


def one_or_all(numbers: list[float]) -> float | list[float]:
    return numbers[0] if len(numbers) == 1 else numbers


def _separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def _header(text: str) -> bool | int:
    if text != "yes" and not text.isdecimal():
        raise ArgumentTypeError(f"expected the number of a row, not {text!r}")
    return text == "yes" or int(text)


def with_bare_header(words: Sequence[str]) -> list[str]:
    """So that `--header` takes the word after it only if that is a number, and never a file's name."""
    pairs = zip(words, [*words[1:], ""], strict=False)
    return ["--header=yes" if word == "--header" and not after.isdecimal() else word for word, after in pairs]


def add_output(parser: ArgumentParser, name: str, what: str, required: bool = False) -> None:
    parser.add_argument("-o", "--output", metavar=name, required=required, help=what)
    parser.add_argument("--force", action="store_true", help="overwrite a run file")


def add_table_output(parser: ArgumentParser) -> None:
    add_output(parser, "OUT.csv", "a .csv, .tsv, .gz, .parquet or .npy file (default: standard output)")


def add_seed(parser: ArgumentParser, default: int | None = None) -> None:
    shown = "a fresh one" if default is None else default
    parser.add_argument("--seed", type=int, default=default, help=f"of the random numbers (default: {shown})")


def add_conditions(parser: ArgumentParser) -> None:
    what = "such as sex=male, class=1,2, 'age<18' or '10<=fare<50'"
    parser.add_argument("--given", type=condition, nargs="+", action="extend", metavar="CONDITION", help=what)


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="never changes a result (default: all CPUs)")


def add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading a file (default: worked out from the file)").add_argument
    add("--header", type=_header, nargs="?", const=True, metavar="ROW", help="there are names, in this row")
    add("--no-header", dest="header", action="store_const", const=False, help="the first row is data")
    add("--separator", type=_separator, metavar="CHAR", help="one character, or 'tab'")
    add("--decimal", metavar="MARK", help="'.' or ','")
    add("--encoding", metavar="NAME", help="such as cp1252")
    add("--missing", action="append", metavar="MARK", help="marks a missing cell; may be repeated")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")


def add_model(parser: ArgumentParser, unless_given: str) -> None:
    group = parser.add_argument_group(f"the model (priors are {unless_given} unless given)")
    add = group.add_argument
    add("--model", default="dag", help="dag (default) or tree")
    add(
        "--partitions",
        default="learned",
        metavar="NAME|FILE.json",
        help="learned (default), factorized, random, or a file of your own regions",
    )
    add("--alpha", type=float, help="the concentration of every sum node")
    add("--gamma", type=float, help="the concentration that a scope's sum nodes share")
    add = group.add_mutually_exclusive_group().add_argument
    add("--leaf-prior", type=float, nargs="+", metavar="X", help="A B, one weight, or MEAN KAPPA SHAPE RATE")
    add("--column-prior", type=column_prior, action="append", metavar="COLUMN=X,X", help="one column's prior")


def add_running(parser: ArgumentParser) -> None:
    add_threads(parser)
    add = parser.add_argument_group("running").add_argument
    add("--max-time", type=float, metavar="SECONDS", help="stop and save after this long")
    add("--checkpoint-every", type=float, metavar="SECONDS", help="default: adapts to the cost of saving")
    add("--scheduler", metavar="ADDRESS", help="run the chains on this Dask scheduler")
    add("--progress", action=BooleanOptionalAction, help="show a progress bar (default: on a terminal)")
