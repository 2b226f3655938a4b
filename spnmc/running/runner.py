"""One call of `fit` or `resume`: the pilot, then the chains, then what is handed back."""

from __future__ import annotations

import logging
import math
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from spnmc.errors import SpnmcError
from spnmc.posterior.posterior import Posterior
from spnmc.run import plan
from spnmc.run.early import scoreable
from spnmc.run.record import ChainRecord
from spnmc.run.run import Run
from spnmc.run.settings import Settings
from spnmc.running.checkpoints import Checkpoints
from spnmc.running.controls import Chains, Controls
from spnmc.running.memory import require_room
from spnmc.running.meter import Meter
from spnmc.running.progress import Reporter, reporter
from spnmc.running.provenance import Provenance
from spnmc.running.softening import awaiting_softening, soften_chains
from spnmc.running.stopping import RunFailed
from spnmc.running.validation import spaced_rows
from spnmc.running.work import Job, Ledger, stacked
from spnmc.sampling import pilot
from spnmc.store import RunWriter

TICK_SECONDS = 0.2
LONGEST_WAIT_TO_SAVE = 1.0
_STOPPED_BY = {"SIGINT": "Ctrl-C", "SIGTERM": "SIGTERM", "max_time": "the time limit", "error": "an error"}

log = logging.getLogger("spnmc")


class Runner:
    """It keeps no reference to the run that it was given, so old states are freed as chains move on."""

    def __init__(self, run: Run, controls: Controls, provenance: Provenance) -> None:
        assert run.cells is not None
        self._cells, self._valid = run.cells, None if run.valid is None else spaced_rows(run.valid)
        chains = (c if c.sweeps_done == run.settings.sweeps else replace(c, soft={}) for c in run.chains)
        self._base, self._ledger = replace(run, chains=()), Ledger(tuple(chains))
        self._controls, self._stop, self._provenance = controls, controls.stop, provenance
        provenance.describe(run.cells, run.settings.seed)
        self._require_room()

    def _require_room(self) -> None:
        n_local = len(self._unfinished()) if self._controls.executor is None else 0
        n_running = min(n_local, self._controls.threads)
        require_room(self._cells, self._base.settings, len(self._ledger.results), n_running)

    def run(self, writer: RunWriter | None, path: str | os.PathLike[str] | None) -> Posterior:
        checkpoints = Checkpoints(writer, self._controls.checkpoint_every)
        with self._controls.launcher() as launch, self._stop.on_signals():
            checkpoints.save(self._current_run)
            error: BaseException | None = None
            try:
                with reporter(self._controls.progress) as report:
                    if self._prepare():
                        job = Job(self._base.settings, self._cells, self._valid)
                        self._watch(launch(job, self._ledger), checkpoints, report)
                        soften_chains(
                            self._ledger, self._cells, job.settings, self._stop, self._controls.threads
                        )
            except BaseException as caught:  # such as one from the user's callback; it is raised below
                error = caught
            error = error or self._chain_failure()
            if error:
                self._stop.request("error")
            run = self._current_run()
            try:
                checkpoints.save(lambda: run)
                self._tell_how_to_resume(path)
            except SpnmcError as unsaved:
                if error:
                    log.error("spnmc: %s", unsaved)
                error = error or RunFailed(str(unsaved))
        posterior = Posterior(scoreable(run))
        if stopped := self._stop.pass_signal_on():
            if isinstance(error, RunFailed):
                log.error("spnmc: %s", error)
            error = stopped
        if error:
            error.posterior = posterior  # type: ignore[attr-defined]
            raise error
        return posterior

    def _unfinished(self) -> list[int]:
        return self._ledger.unfinished(self._base.settings.sweeps)

    def _prepare(self) -> bool:
        """Run the pilot and score the old draws, where those are needed. False if stopped first."""
        settings, threads = self._base.settings, self._controls.threads
        if settings.recipe is None and not self._stop():
            recipe = pilot.choose_recipe(self._cells, settings, self._stop, threads)
            if recipe is not None:
                self._follow(plan.after_the_pilot(settings, self._cells, recipe))
                self._require_room()  # now that the styles are known
        if self._valid is not None and self._unfinished():
            with ThreadPoolExecutor(threads) as pool:
                self._ledger.score_old_draws(self._valid, pool, self._stop)
        return not self._stop()

    def _follow(self, settings: Settings) -> None:
        if settings.chains != self._base.settings.chains:  # none has started
            self._ledger = Ledger(tuple(map(ChainRecord, range(settings.chains))))
        self._base = replace(self._base, settings=settings)

    def _watch(self, chains: Chains, checkpoints: Checkpoints, report: Reporter | None) -> None:
        def collected_run() -> Run:
            chains.collect()
            return self._current_run()

        meter = Meter(self._ledger, self._base, self._cells, self._valid)
        tick = min(TICK_SECONDS, max(self._controls.checkpoint_every or TICK_SECONDS, 0.001))
        try:
            while True:
                if report:
                    report(meter.read(self._provenance.seconds))
                if chains.wait(tick) or self._stop():
                    break
                if checkpoints.due:
                    checkpoints.try_to_save(collected_run)
        except BaseException:
            self._stop.request("error")
            raise
        finally:
            self._wind_down(chains, checkpoints)
        if report:
            report(meter.read(self._provenance.seconds))

    def _wind_down(self, chains: Chains, checkpoints: Checkpoints) -> None:
        """If a step is slow to return, as while compiling, the other chains are saved without it first."""
        try:
            if not chains.wait(LONGEST_WAIT_TO_SAVE + 3 * checkpoints.cost):
                checkpoints.try_to_save(self._current_run)
                while not chains.wait(TICK_SECONDS):
                    pass
        finally:
            chains.close()

    def _current_run(self) -> Run:
        results = list(self._ledger.results.values())
        stopped = self._stop.reason if self._unfinished() else None
        return replace(
            self._base,
            chains=tuple(result.record for result in results),
            weights=stacked(results) if self._ledger.is_scored else self._base.weights,
            provenance=(*self._base.provenance, self._provenance.record(stopped=stopped)),
        )

    def _chain_failure(self) -> RunFailed | None:
        if not self._ledger.errors:
            return None
        index, error = min(self._ledger.errors.items())
        cause = type(error).__name__ + ": " + str(error).partition("\n")[0]
        failure = RunFailed(f"chain {index} failed ({cause}); the rest of the work is kept")
        failure.__cause__ = error
        return failure

    def _tell_how_to_resume(self, path: str | os.PathLike[str] | None) -> None:
        if not self._unfinished() and not (
            self._stop.reason and awaiting_softening(self._ledger, self._cells, self._base.settings)
        ):
            return
        reason = self._stop.reason or "error"
        if path is not None:
            advice = f"to go on, run: spnmc resume {shlex.quote(os.fspath(path))}"
        elif reason == "max_time":
            advice = "to go on, call spnmc.resume(posterior)"
        elif reason != "error":
            advice = "to go on, give spnmc.resume the exception's .posterior (at a prompt, sys.last_value's)"
        else:
            return
        done = sum(status.sweeps for status in self._ledger.statuses.values())
        share = min(99, math.floor(100 * done / (len(self._ledger.results) * self._base.settings.sweeps)))
        log.warning("spnmc: stopped by %s at %d%%; %s", _STOPPED_BY[reason], share, advice)
