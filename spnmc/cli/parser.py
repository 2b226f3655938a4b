"""Every command's arguments. A command is the function of its name in the module named here."""

from __future__ import annotations

from argparse import ArgumentParser
from functools import partial
from typing import Any, NoReturn

from spnmc import __version__
from spnmc.cli import flags
from spnmc.errors import SpnmcError


class UsageError(SpnmcError):
    """The command line itself is wrong."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="spnmc", description="Learn a probability model of a table, and ask it questions.")
    parser.add_argument("--version", action="version", version=f"spnmc {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    _add_fitting(partial(_command, commands, "fitting"))
    _add_row_queries(partial(_query, commands))
    _add_model_queries(partial(_query, commands))
    _add_likeness(partial(_query, commands, module="likeness"))
    _add_run_files(commands)
    return parser


def _command(commands: Any, module: str, name: str, summary: str, takes_run: bool = True) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(module=module)
    if takes_run:
        parser.add_argument("run", metavar="RUN.h5", help="a run file")
    return parser


def _query(
    commands: Any, name: str, summary: str, takes_table: bool = True, module: str = "queries"
) -> ArgumentParser:
    parser = _command(commands, module, name, summary)
    flags.add_threads(parser)
    if takes_table:
        parser.add_argument("table", metavar="TABLE", help="a CSV, TSV, Parquet or .npy file")
        flags.add_reading(parser)
    return parser


def _add_fitting(command: Any) -> None:
    fit = command("fit", "learn a model of a table", takes_run=False)
    fit.add_argument("table", metavar="TRAIN", help="a CSV, TSV, Parquet or .npy file")
    flags.add_output(fit, "RUN.h5", "the run file, saved as the fit goes", required=True)
    add = fit.add_argument
    add("--effort", default="medium", help="low, medium (default) or high")
    add("--valid", metavar="TABLE", help="held-out rows, on which the chains are weighed")
    add(
        "--kind",
        type=flags.kind,
        action="append",
        metavar="[COLUMN=]KIND",
        help="binary, categorical, real, date, day-first, month-first or ignore; may be repeated",
    )
    add(
        "--bounds",
        nargs=3,
        action="append",
        metavar=("COLUMN", "LOW", "HIGH"),
        help="what a column's values cannot pass, with none for an open end; may be repeated",
    )
    flags.add_seed(fit)
    flags.add_model(fit, "inferred")
    add = fit.add_argument_group("the chains (default: set by --effort and the table's shape)").add_argument
    add("--sampler", default="gibbs", help="gibbs (default) or mh")
    add("--chains", type=int, metavar="N", help="how many")
    add("--sweeps", type=int, metavar="N", help="of each chain, burn-in included")
    add("--burn-in", type=int, metavar="N", help="sweeps that give no draw")
    add("--thin", type=int, metavar="N", help="sweeps from one draw to the next")
    add("--batch-size", type=int, metavar="N", help="rows proposed together")
    add("--chain", type=int, metavar="I", help="run only this chain, from 0, for merge; needs --seed")
    flags.add_running(fit)
    flags.add_reading(fit)

    resume = command("resume", "finish, extend or fork a run")
    flags.add_output(resume, "NEW.h5", "go on in this file, and leave RUN.h5 as it is")
    add = resume.add_argument
    add("--sweeps", type=int, metavar="TOTAL", help="extend each chain to this many in all")
    add("--more-rows", metavar="TABLE", help="add these rows to the training table")
    add("--seed", type=int, help="fork with this seed; needs -o")
    add("--sampler", help="fork with gibbs or mh; needs -o")
    flags.add_running(resume)
    flags.add_reading(resume)

    merge = command("merge", "join the files of fit --chain", takes_run=False)
    merge.add_argument("runs", nargs="+", metavar="PART.h5", help="run files with different chains of a fit")
    flags.add_output(merge, "RUN.h5", "the joined run", required=True)

    simulate = command("simulate", "draw a table of 0 and 1 from the prior", takes_run=False)
    simulate.add_argument("-n", "--rows", type=int, required=True, metavar="N", help="how many rows")
    simulate.add_argument("-d", "--columns", type=int, required=True, metavar="D", help="how many columns")
    flags.add_table_output(simulate)
    flags.add_seed(simulate)
    flags.add_model(simulate, "alpha 1, gamma 1 and Beta(1/2, 1/2)")


def _add_row_queries(query: Any) -> None:
    score = query("score", "the log-probability of rows, in nats")
    flags.add_output(score, "ROWS.csv", "also write each row's; - is standard output")
    add = score.add_argument
    add("--given", nargs="+", action="extend", metavar="COLUMN", help="condition on these columns")
    add("--spread", action="store_true", help="add each row's deviation over the draws; needs -o")
    add("--json", action="store_true", help="print the summary as JSON")

    impute = query("impute", "fill each missing cell with its likeliest label, or its mean")
    flags.add_table_output(impute)
    add = impute.add_mutually_exclusive_group().add_argument
    add("--confidence", metavar="FILE", help="also write each filled cell's probability, or deviation")
    add("--imputations", type=int, metavar="M", help="sample the cells instead, into OUT-1.csv to OUT-M.csv")
    flags.add_seed(impute)

    flags.add_table_output(query("complete", "fill each row's missing cells with values probable together"))

    predict = query("predict", "one column, given each row's other cells")
    predict.add_argument("--column", required=True, help="its name, or its position from 0")
    predict.add_argument("--spread", action="store_true", help="add the deviations over the draws")
    predict.add_argument("--quantiles", type=float, nargs="+", metavar="P", help="add these, as 0.05 0.95")
    flags.add_table_output(predict)

    surprising = query("surprising", "the least probable rows, and their oddest cells", takes_table=False)
    add = surprising.add_argument
    add("table", nargs="?", metavar="TABLE", help="default: the training rows")
    add("-n", type=int, default=10, help="how many rows (default: 10)")
    add("--cells", type=int, default=3, metavar="N", help="how many cells of each (default: 3)")
    add("--json", action="store_true", help="print JSON")
    flags.add_reading(surprising)


def _add_model_queries(query: Any) -> None:
    ask = query("ask", "the probability of an event", takes_table=False)
    ask.add_argument("event", type=flags.condition, nargs="+", metavar="CONDITION", help="all must hold")
    flags.add_conditions(ask)

    sample = query("sample", "draw new rows", takes_table=False)
    add = sample.add_argument
    add("-n", type=int, required=True, help="how many rows")
    flags.add_conditions(sample)
    add("--no-missing", action="store_true", help="whole rows, with none of the table's holes")
    flags.add_table_output(sample)
    flags.add_seed(sample)

    information = query("information", "mutual information between columns, in nats", takes_table=False)
    add = information.add_argument
    add("--columns", nargs="+", action="extend", metavar="COLUMN", help="default: all")
    add("--given", nargs="+", action="extend", metavar="COLUMN", help="condition on these columns")
    add("--samples", type=int, metavar="N", help="rows to average over, where --given has no exact sum")
    add("-n", type=int, default=20, help="how many of the strongest pairs to print (default: 20)")
    add("--bins", type=int, default=12, metavar="N", help="intervals of a real column (default: 12)")
    add("--max-draws", type=int, metavar="N", help="use only this many draws, to save time")
    flags.add_output(information, "OUT.csv", "write the whole matrix instead; - is standard output")

    compress = query("compress", "a small model that keeps most of the likelihood", takes_table=False)
    flags.add_output(compress, "SMALL.h5", "a slim run file", required=True)
    add = compress.add_mutually_exclusive_group().add_argument
    add("--fraction", type=float, default=0.1, help="of the edges to keep (default: 0.1)")
    add("--max-edges", type=int, metavar="N", help="or their number")
    compress.add_argument(
        "--rows", dest="table", metavar="TABLE", help="held-out rows that it should explain"
    )
    flags.add_seed(compress, default=0)
    flags.add_reading(compress)


def _add_likeness(query: Any) -> None:
    clusters = query("clusters", "describe the clusters, and label rows", takes_table=False)
    add = clusters.add_argument
    add("table", nargs="?", metavar="TABLE", help="rows to label; with -o alone, the training rows")
    add("--traits", type=int, default=4, metavar="N", help="columns that describe each (default: 4)")
    add("--json", action="store_true", help="print the descriptions as JSON")
    flags.add_table_output(clusters)
    flags.add_reading(clusters)

    similar = query("similar", "the rows most like a given one", takes_table=False)
    add = similar.add_mutually_exclusive_group(required=True).add_argument
    add("--row", type=int, metavar="I", help="that row of the table, from 0")
    add("--like", type=flags.assignment, nargs="+", action="extend", metavar="COLUMN=VALUE", help="or these")
    add = similar.add_argument
    add("table", nargs="?", metavar="TABLE", help="the rows to search (default: the training rows)")
    add("-n", type=int, default=10, help="how many rows (default: 10)")
    add("--columns", nargs="+", action="extend", metavar="COLUMN", help="go by these alone")
    add("--json", action="store_true", help="print JSON")
    flags.add_reading(similar)

    check = query("check", "samples beside held-out rows: by column, by pair, and by closeness")
    check.add_argument("-n", type=int, default=10, help="how many columns and pairs to print (default: 10)")
    check.add_argument("--json", action="store_true", help="print all of them as JSON")
    flags.add_seed(check, default=0)


def _add_run_files(commands: Any) -> None:
    _command(commands, "info", "info", "verify a run file, and show its settings and diagnostics")

    report = _command(commands, "outputs", "report", "write a page of plots and diagnostics")
    flags.add_output(report, "report.html", "one self-contained page", required=True)
    report.add_argument("--chain", type=int, metavar="I", help="whose regions to show (default: the best)")
    report.add_argument("--held-out", metavar="TABLE", help="rows to set the samples beside")
    flags.add_threads(report)
    flags.add_reading(report)

    export = _command(commands, "outputs", "export", "write the model for sparc-pc or Graphviz")
    flags.add_output(export, "FILE", "the file to write", required=True)
    export.add_argument("--format", help="sparc or dot (default: dot for a .dot or .gv file, else sparc)")

    slim = _command(commands, "outputs", "slim", "save a copy without the training rows, for sharing")
    flags.add_output(slim, "SLIM.h5", "answers every query, but cannot be resumed", required=True)
