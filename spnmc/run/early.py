"""A run that has no draw yet answers queries from its chains' current states."""

from __future__ import annotations

import logging
from functools import cached_property

from spnmc.kernels.network.structs import Draw
from spnmc.run.run import Run


class EarlyRun(Run):
    """Its chains are as they were, so saving or resuming it is not affected."""

    @cached_property
    def draws(self) -> list[Draw]:
        from spnmc.network.pools import closed_draw, unpack  # which loads Numba

        logging.getLogger("spnmc").warning(
            "spnmc: this run has no draw yet; using its chains' current states"
        )
        draws, columns = [], self.columns
        for chain in self.chains:
            if chain.state is not None:
                net = unpack(chain.state.network, columns)
                net.size_alpha, net.size_gamma = chain.state.size_alpha, chain.state.size_gamma
                draws.append(closed_draw(net, columns, seed=chain.index))
        return draws


def scoreable(run: Run) -> Run:
    is_early = not any(chain.draws for chain in run.chains) and any(chain.state for chain in run.chains)
    return (EarlyRun if is_early else Run)(*(getattr(run, name) for name in Run.__dataclass_fields__))
