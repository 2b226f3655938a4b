"""What a run's traces show about its mixing, in figures and in words. Loads no Numba."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.run.record import TRACES
from spnmc.run.run import Run
from spnmc.support.extras import require

TITLES = {
    "log_prob": "log-likelihood per row",
    "acceptance": "acceptance rate",
    "products": "products",
    "root_products": "products at the root",
    "alpha": "alpha",
    "gamma": "gamma",
}
FEWEST_SWEEPS = 4  # ArviZ's own limit
_FEWEST_FOR_ESS = 10  # below this, ArviZ sums no autocorrelation, and reports its largest ESS
# The thresholds of Vehtari et al. (2021), which ArviZ follows.
GOOD_RHAT, GOOD_ESS = 1.01, 400
_CLEAR_DRIFT = 1.1  # of R-hat within chains
_FEWEST_TO_COMPARE, _CLEAR_TREND = 4, 2.5  # chains, and standard errors of their mean change
_SHORT = 100  # sweeps


class Mixing(NamedTuple):
    """One trace after burn-in. A figure that would mean nothing is NaN, and `note` says why."""

    mean: float = math.nan
    ess: float = math.nan  # bulk, over all chains
    rhat: float = math.nan  # rank-normalised and split
    rhat_within: float = math.nan  # the same without each chain's mean, so that only drift is left
    note: str = ""


@dataclass(frozen=True)
class Diagnostics:
    mixing: dict[str, Mixing]  # by the names in TRACES
    chains: int  # the figures are of this many chains,
    sweeps: int  # and of this many sweeps of each, from the end of burn-in
    advice: tuple[str, ...] = ()

    def table(self) -> list[list[str]]:
        """Cells to print, headings first."""
        rows = [["trace", "mean", "ESS", "R-hat", "within chains", ""]]
        for name, mixing in self.mixing.items():
            figures = zip(mixing[:4], (".5g", ".0f", ".2f", ".2f"), strict=True)
            shown = ["-" if math.isnan(figure) else format(figure, style) for figure, style in figures]
            rows.append([TITLES.get(name, name), *shown, mixing.note])
        return rows


def traces(run: Run) -> dict[str, np.ndarray]:
    """Each trace as [chains, sweeps], burn-in included, with NaN past the end of a shorter chain."""
    longest = max((chain.sweeps_done for chain in run.chains), default=0)
    padded = np.full((len(TRACES), len(run.chains), longest), np.nan)
    for place, chain in enumerate(run.chains):
        padded[:, place, : chain.sweeps_done] = chain.trace.T
    return dict(zip(TRACES, padded, strict=True))


def diagnose(run: Run) -> Diagnostics:
    """Without the extra `arviz`, ESS and R-hat are NaN, and the advice says how to get them."""
    kept, lacking = _kept(run), []
    try:
        statistics = require("arviz_stats.base", "arviz").array_stats
    except SpnmcError as error:
        statistics, lacking = None, [f"ESS and R-hat are left out: {error}."]
    mixing = {name: _mixing(values, statistics) for name, values in kept.items()}
    found = Diagnostics(mixing, *kept["log_prob"].shape)
    return replace(found, advice=(*_advice(run, found, kept["log_prob"]), *lacking))


def to_arviz(run: Run) -> Any:
    """An `xarray.DataTree` of the traces, with a draw for each sweep; burn-in is in the warm-up groups.

    A chain that is shorter than the others is padded with NaN. The tree model has no `gamma`.
    """
    arviz, burn_in = require("arviz_base", "arviz"), run.settings.burn_in
    values = traces(run)
    n_sweeps = values["log_prob"].shape[1]
    if not n_sweeps:
        raise SpnmcError("the run has no finished sweep yet: resume it first")
    if run.settings.model == "tree":
        del values["gamma"]
    variables = {"sample_stats": {"acceptance_rate": values.pop("acceptance")}, "posterior": values}
    stages = {"warmup_": range(min(burn_in, n_sweeps)), "": range(burn_in, n_sweeps)}
    groups = {
        prefix + group: arviz.dict_to_dataset(
            {name: trace[:, sweeps] for name, trace in members.items()},
            coords={"chain": [chain.index for chain in run.chains], "draw": np.array(sweeps) + 1},
            sample_dims=["chain", "draw"],
            attrs={"inference_library": "spnmc"},
            check_conventions=False,  # more chains than sweeps is usual here
        )
        for prefix, sweeps in stages.items()
        for group, members in variables.items()
        if sweeps
    }
    return require("xarray", "arviz").DataTree.from_dict(groups)


def _kept(run: Run) -> dict[str, np.ndarray]:
    """The largest full block of chains by sweeps that starts at the end of burn-in."""
    burn_in = run.settings.burn_in
    lengths = np.array([max(chain.sweeps_done - burn_in, 0) for chain in run.chains], int)
    length = max(lengths, key=lambda n: (n >= FEWEST_SWEEPS, n * (lengths >= n).sum(), n), default=0)
    chosen = lengths >= max(length, 1)
    return {name: values[chosen, burn_in : burn_in + length] for name, values in traces(run).items()}


def _mixing(values: np.ndarray, statistics: Any) -> Mixing:
    if not values.size:
        return Mixing(note="still in burn-in")
    if np.isposinf(values).all():
        return Mixing(math.inf, note="infinite")
    if not np.isfinite(values).all():
        return Mixing(note="not always finite")
    mean, (n_chains, n_sweeps) = float(values.mean()), values.shape
    if n_sweeps < FEWEST_SWEEPS:
        return Mixing(mean, note="too short")
    # ArviZ gives a constant trace a full ESS. A fixed concentration's trace varies by rounding alone.
    rounding = 1e-12 * np.abs(values).max()
    if (np.ptp(values, axis=1) <= rounding).all():
        return Mixing(mean, note="constant" if np.ptp(values) <= rounding else "stuck in each chain")
    if statistics is None:
        return Mixing(mean)
    centred = values - values.mean(axis=1, keepdims=True)
    if n_chains == 1:  # ArviZ wants two
        centred = centred[:, n_sweeps % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = float(statistics.ess(values)) if n_sweeps >= _FEWEST_FOR_ESS else math.nan
        rhat = float(statistics.rhat(values)) if n_chains > 1 else math.nan
        within = float(statistics.rhat(centred))
    notes = {"one chain": n_chains == 1, "too short for ESS": n_sweeps < _FEWEST_FOR_ESS}
    return Mixing(mean, ess, rhat, within, ", ".join(note for note, holds in notes.items() if holds))


def _advice(run: Run, found: Diagnostics, log_prob: np.ndarray) -> list[str]:
    advice = []
    unfinished = sum(chain.sweeps_done < run.settings.sweeps for chain in run.chains)
    if unfinished:
        advice.append(f"{unfinished} of {len(run.chains)} chains are unfinished; `spnmc resume` goes on.")
    if found.sweeps < FEWEST_SWEEPS:
        return [*advice, f"Mixing cannot be judged from fewer than {FEWEST_SWEEPS} sweeps after burn-in."]
    if len({chain.sweeps_done for chain in run.chains}) > 1:
        advice.append(
            f"The chains differ in length, so the figures use the first {found.sweeps} sweeps after burn-in "
            f"of the {found.chains} that have as many."
        )
    if not np.isfinite(log_prob).all():
        return [*advice, "The likelihood was not always finite. Do not trust this run."]
    advice += _on_drift(found, log_prob) + _on_agreement(run, found)
    if run.columns.n_reals:
        advice.append("This likelihood takes real columns as standardised, so it differs from a score.")
    if found.sweeps < _SHORT:
        advice.append(f"With {found.sweeps} sweeps a chain after burn-in, ESS and R-hat are only rough.")
    return advice


def _on_drift(found: Diagnostics, log_prob: np.ndarray) -> list[str]:
    half, within = found.sweeps // 2, found.mixing["log_prob"].rhat_within
    change = log_prob[:, -half:].mean(axis=1) - log_prob[:, :half].mean(axis=1)
    moved = (
        f"From the first half of the sweeps after burn-in to the second, the likelihood moved by "
        f"{change.mean():+.2g} nats a row on average, and rose in {(change > 0).sum()} of "
        f"{len(change)} chains."
    )
    if not within > _CLEAR_DRIFT:
        return [moved if math.isnan(within) else f"{moved} That is little beside its noise."]
    error = change.std() / math.sqrt(max(len(change) - 1, 1))
    if len(change) >= _FEWEST_TO_COMPARE and abs(change.mean()) < _CLEAR_TREND * error:
        return [f"{moved} The chains wander slowly, but in no common direction."]
    if change.mean() > 0:
        return [f"{moved} It has not settled: a higher effort, or more sweeps and burn-in, may gain more."]
    return [f"{moved} It has not settled: compare a shorter and a longer run on held-out rows."]


def _on_agreement(run: Run, found: Diagnostics) -> list[str]:
    if found.chains == 1:
        return ["One chain cannot show whether another would agree. Several usually predict better."]
    if run.settings.partitions == "learned":
        return [
            "The chains start from deliberately unlike region trees, and stay in unlike modes, so expect a "
            "high R-hat and a low ESS across them, however long they run. Their mixture predicts well for "
            "just that reason, but they are not converged samples of one posterior: judge the model on "
            "held-out rows, and do not read its product counts, concentrations or spread over draws as "
            "posterior intervals. R-hat within chains shows drift alone."
        ]
    judged = {name: mixing for name, mixing in found.mixing.items() if name != "acceptance"}
    apart = [TITLES[name] for name, m in judged.items() if m.rhat > GOOD_RHAT or m.note.startswith("stuck")]
    if apart:
        return [
            f"The chains do not agree yet on {', '.join(apart)} (R-hat is above {GOOD_RHAT}, or they are "
            "stuck apart). Their mixture may predict well, but they are not converged samples of one "
            "posterior; for that, run more sweeps."
        ]
    sizes = [mixing.ess for mixing in judged.values() if not math.isnan(mixing.ess)]
    if not sizes:
        return []
    if min(sizes) < GOOD_ESS:
        return [f"The chains agree, but an ESS under {GOOD_ESS} is too low to be sure: run more sweeps."]
    return ["The chains agree on these traces. That fits convergence, though it cannot prove it."]
