"""Millions of sweeps of a tiny table, by calling the product's kernels from a compiled loop.

A `Seating` spends most of such a sweep in Python, and on dead nodes. This loop repacks its network in
place every few sweeps. It can also plant a fault, by steering the same kernels wrongly.
"""

import math
from unittest import mock

import numpy as np

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import load_chunk, store
from spnmc.kernels.base.struct import CACHE_LINE, CHUNK, LANES, Float64s, Int64s, Struct, aligned_zeros
from spnmc.kernels.mcmc.hyper import count_tables, resample_beta
from spnmc.kernels.mcmc.propose import propose_tiles
from spnmc.kernels.mcmc.reassign import reassign_paths, reassign_pieces
from spnmc.kernels.network.packing import close_scopes, pack, renumber_paths, unpack
from spnmc.kernels.network.paths import stored_product
from spnmc.kernels.network.structs import (
    DONE,
    NEEDS_PROPOSALS,
    NONE,
    Draw,
    Packing,
    Rows,
    Scores,
    Tally,
    Values,
    Walk,
)
from spnmc.kernels.passes.upward import prepare
from spnmc.network import pools as network
from spnmc.network.workspace import fit_rows, fit_values, fit_walk, table_of
from spnmc.sampling.seating import paths_of
from tests.exactness.scoring import score_rows

THIN = 10  # sweeps between scorings, and between repackings
RIGHT, CACHED_LIKELIHOOD, UNCORRECTED_BIRTHS, BETA_AT_BIRTHS, PRIOR_MEAN_SCORES = range(5)


class Memory(Struct):
    """All the words of some structs, and a copy to put back."""

    n_words: int
    live: Int64s
    blank: Int64s


class Job(Struct):
    n_rounds: int
    fault: int
    n_counted: int
    counted_row: Int64s  # the rows whose distinct root products are counted
    n_queries: int
    predictive: Float64s  # summed over rounds
    root_products: Float64s  # a histogram over sweeps
    cached: Float64s  # each row's log2 likelihood when last visited, for CACHED_LIKELIHOOD


def _gather(*structs):
    """Move the structs and their arrays into one buffer."""
    arrays = [(s, name, a) for s in structs for name, a in vars(s).items() if isinstance(a, np.ndarray)]
    starts = np.cumsum([0] + [(array.nbytes // CACHE_LINE + 1) * CACHE_LINE for _, _, array in arrays])
    buffer = aligned_zeros(starts[-1], np.uint8)
    for (struct, name, array), start in zip(arrays, starts, strict=False):
        moved = buffer[start : start + array.nbytes].view(array.dtype)
        moved[:] = array
        if name == "_slots":
            vars(struct).update(_slots=moved, _address=moved.ctypes.data)
        else:
            setattr(struct, name, moved)
    live = buffer.view(np.int64)
    return Memory(n_words=len(live), live=live, blank=live.copy())


@routine
def _wipe(memory):
    for word in range(0, memory.n_words, CHUNK):
        store(memory.live, word, load_chunk(memory.blank, word))


@routine
def _reload(net, memory, draw, packed, lengths):
    random_state = net.random_state
    _wipe(memory)
    net.random_state, lengths.has_missing = random_state, 1
    lengths.n_scopes, lengths.n_partitions = packed.n_scopes, packed.n_partitions
    lengths.n_products = packed.n_products
    unpack(net, draw, lengths)


@routine
def _resample_beta(net, tally):
    count_tables(net, tally, False)
    resample_beta(net, tally)


@routine
def _reassign(net, table, rows, values, paths, walk):
    if net.is_fixed and not walk.is_blind:
        return reassign_pieces(net, table, rows, values, paths, walk)
    return reassign_paths(net, table, rows, values, paths, walk)


@routine
def _visit_wrongly(net, table, rows, values, paths, walk, tally, job):
    """The next row alone."""
    first, row = walk.cursor, (walk.offset + walk.cursor) % walk.span
    walk.stop, walk.batch_size, walk.log_prob = first + 1, 1, 0.0
    if job.fault == CACHED_LIKELIHOOD:
        # A proposal that must be refused reveals the old path's likelihood, which the ratio then cancels.
        walk.slot_log_ratio[0] = -math.inf
        _reassign(net, table, rows, values, paths, walk)
        walk.slot_log_ratio[0] = walk.log_prob / math.log(2.0) - job.cached[row]
        walk.cursor, walk.log_prob = first, 0.0
    n_accepted, n_products = walk.n_accepted, net.n_products
    walk.is_threaded = job.fault == UNCORRECTED_BIRTHS
    status = _reassign(net, table, rows, values, paths, walk)
    if status == NEEDS_PROPOSALS:
        propose_tiles(net, rows, values, walk)
        walk.slot_log_ratio[0] = math.inf
        status = _reassign(net, table, rows, values, paths, walk)
    if walk.n_accepted > n_accepted:
        job.cached[row] = walk.log_prob / math.log(2.0)
        if job.fault == BETA_AT_BIRTHS and net.n_products > n_products:
            _resample_beta(net, tally)
    return status


@routine
def _sweep(net, table, rows, values, paths, walk, tally, job):
    walk.cursor, walk.stop, walk.offset = 0, walk.span, int(uniform(net) * walk.span)
    status = DONE
    while walk.cursor < walk.span and status == DONE:
        if RIGHT < job.fault < PRIOR_MEAN_SCORES:
            status = _visit_wrongly(net, table, rows, values, paths, walk, tally, job)
        else:
            status = _reassign(net, table, rows, values, paths, walk)
    if status == DONE and job.fault != BETA_AT_BIRTHS:
        _resample_beta(net, tally)
    return status


@routine
def _count_root_products(paths, job):
    distinct = 0
    for place in range(job.n_counted):
        product, is_new = stored_product(paths, job.counted_row[place] * paths.width), True
        for earlier in range(place):
            is_new &= stored_product(paths, job.counted_row[earlier] * paths.width) != product
        distinct += is_new
    job.root_products[distinct] += 1


@kernel
def _run(sampling, repacking, scoring):
    net, table, rows, values, paths, walk, tally, job = sampling
    net_memory, draw_memory, draw, packed, lengths, cursor = repacking
    queries, query_rows, scores = scoring
    for _ in range(job.n_rounds):
        for _ in range(THIN):
            if _sweep(net, table, rows, values, paths, walk, tally, job) != DONE:
                return False
            _count_root_products(paths, job)
        _wipe(draw_memory)
        pack(net, draw, packed)
        renumber_paths(paths, packed)
        if net.is_open and job.fault != PRIOR_MEAN_SCORES:
            _reload(net, net_memory, draw, packed, lengths)
            if close_scopes(net, cursor) != DONE:
                return False
            net.is_open = 0
        prepare(net)
        score_rows(net, queries, query_rows, values, scores, 0, job.n_queries)
        for query in range(job.n_queries):
            job.predictive[query] += math.exp(scores.log_prob[query])
        _reload(net, net_memory, draw, packed, lengths)
    return True


def compiled_blocks(seating, sampler, queries, counted_rows, n_sweeps, fault=RIGHT):
    """Yield for ever, for each `n_sweeps`: the mean predictive, and the frequencies of the root's count."""
    (start, stored), columns, n_rows = seating.snapshot(), seating.columns, seating.cells.n_rows
    spare_paths = n_rows * (THIN * (1 + (fault == CACHED_LIKELIHOOD)) + 1)  # every visit could give birth
    with mock.patch.object(network.kernels, "unpack") as filling:
        net = network.unpack(start, columns, spare_paths)
    net.size_alpha, net.size_gamma = seating.net.size_alpha, seating.net.size_gamma
    lengths, cursor = Packing(), Packing()
    # The fills are the rows', so wiping the network must spare them.
    net.real_fill, net.has_fills = seating.net.real_fill, seating.net.has_fills
    del vars(net)["real_fill"]
    net_memory = _gather(net, lengths, cursor)
    unpack(*filling.call_args.args)
    net.random_state = seating.net.random_state

    room = (n_rows + 1) * (columns.n_features + 3 * columns.n_columns) + len(start.partition_column)
    draw = Draw(**{name: np.zeros(room) for name in Draw.FIELDS})
    packed = Packing(
        new_scope=np.full(len(net.scope_size), NONE),
        new_partition=np.full(len(net.partition_scope), NONE),
        new_product=np.full(len(net.product_count), NONE),
    )
    repacking = (net_memory, _gather(draw, packed), draw, packed, lengths, cursor)

    rows, tally = fit_rows(Rows(n_tiles=-(-sampler.batch_size // LANES)), net), Tally()
    walk = fit_walk(
        Walk(is_blind=sampler.blind, batch_size=sampler.batch_size, span=n_rows, stride=1), net, rows
    )
    tally.allocate(**{name: len(net.product_count) + len(net.scope_size) for name in Tally.FIELDS})
    job = Job(
        n_rounds=n_sweeps // THIN, fault=fault, n_queries=queries.n_rows, cached=np.full(n_rows, -np.inf)
    )
    job.n_counted, job.counted_row = len(counted_rows), counted_rows
    sampling = (
        net,
        table_of(seating.cells),
        rows,
        fit_values(Values(), net),
        paths_of(stored),
        walk,
        tally,
        job,
    )
    scoring = (table_of(queries), fit_rows(Rows(n_tiles=1), net), Scores(log_prob=np.zeros(queries.n_rows)))
    while True:
        job.predictive, job.root_products = np.zeros(queries.n_rows), np.zeros(len(counted_rows) + 1)
        if not _run(sampling, repacking, scoring):
            raise MemoryError("the driver's network ran out of room")
        yield np.concatenate([job.predictive / job.n_rounds, job.root_products[1:] / (job.n_rounds * THIN)])
