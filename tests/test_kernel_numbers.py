"""The kernels' own elementary functions and random variates, against SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding
from scipy import special, stats

from spnmc.kernels.base.jit import kernel
from spnmc.kernels.base.maths import NEGLIGIBLE, exp2, log2, log2_of_ratio, log_gamma, precise_log
from spnmc.kernels.base.rng import log_beta_variate, log_gamma_variate, normal, uniform, uniform_lanes
from spnmc.kernels.base.simd import load_chunk, load_lanes, permute, store
from spnmc.kernels.base.struct import CHUNK, LANES, Float32s, Float64s, Int32s, Struct
from spnmc.kernels.mcmc.hyper import draw_tables
from spnmc.kernels.network.student import squared_gamma_ratio

SIZE = 4096 * CHUNK
LOG2, EXP2, PRECISE_LOG, LOG_GAMMA, UNIFORM, NORMAL, LOG_GAMMA_VARIATE, LOG_BETA_VARIATE = range(8)


class Numbers(Struct):
    random_state: int
    single: Float32s
    double: Float64s
    places: Int32s


@kernel
def _apply(numbers, function):
    for start in range(0, SIZE, CHUNK):
        single, double = load_chunk(numbers.single, start), load_chunk(numbers.double, start)
        store(numbers.single, start, log2(single) if function == LOG2 else exp2(single))
        store(numbers.double, start, precise_log(double) if function == PRECISE_LOG else log_gamma(double))


@kernel
def _fill(numbers, variate, shape, count):
    for place in range(SIZE):
        if variate == LOG_GAMMA_VARIATE:
            numbers.double[place] = log_gamma_variate(numbers, shape)
        elif variate == LOG_BETA_VARIATE:
            numbers.double[place] = log_beta_variate(numbers, shape, count)
        else:
            numbers.double[place] = uniform(numbers) if variate == UNIFORM else normal(numbers)


@kernel
def _fill_by_lanes(numbers):
    for start in range(0, SIZE, LANES):
        store(numbers.single, start, uniform_lanes(numbers))


@kernel
def _take_ratios(numbers):
    for start in range(0, SIZE, 2 * CHUNK):
        top, bottom = load_chunk(numbers.single, start), load_chunk(numbers.single, start + CHUNK)
        store(numbers.single, start, log2_of_ratio(top, bottom))
    for place in range(SIZE):
        above, below = squared_gamma_ratio(numbers.double[place])
        numbers.double[place] = above / below


@kernel
def _fill_tables(numbers, strength, n_rows):
    for place in range(SIZE):
        numbers.double[place] = draw_tables(numbers, strength, n_rows)


@kernel
def _permute(numbers):
    for start in range(0, SIZE, LANES):
        store(
            numbers.single,
            start,
            permute(load_lanes(numbers.single, start), load_lanes(numbers.places, start)),
        )


def applied(function, x):
    numbers = Numbers(single=x.copy() if function <= EXP2 else np.ones(SIZE), double=x.astype(float))
    _apply(numbers, function)
    return numbers.single if function <= EXP2 else numbers.double


def drawn(variate, shape=1.0, count=1.0):
    numbers = Numbers(random_state=7, double=np.zeros(SIZE))
    _fill(numbers, variate, float(shape), float(count))
    return numbers.double


def assert_uniform(values):
    assert stats.kstest(values, "uniform").pvalue > 1e-5


@pytest.mark.parametrize("span", [(1e-37, 1e38), (0.5, 2.0), (0.999, 1.001)])
def test_log2_is_good_to_a_few_last_places(span):
    x = np.geomspace(*span, SIZE).astype(np.float32)
    np.testing.assert_allclose(applied(LOG2, x), np.log2(x.astype(float)), rtol=5e-7)


@pytest.mark.parametrize("span", [(NEGLIGIBLE + 0.01, 99), (-1, 1)])
def test_exp2_is_good_to_a_few_last_places(span):
    x = np.linspace(*span, SIZE, dtype=np.float32)
    np.testing.assert_allclose(applied(EXP2, x), np.exp2(x.astype(float)), rtol=5e-7)


def test_exp2_stops_at_the_negligible():
    x = np.append(-np.geomspace(-NEGLIGIBLE, 1e38, SIZE - 1), -np.inf).astype(np.float32)
    assert (applied(EXP2, x) == 2.0**NEGLIGIBLE).all()


def test_the_precise_logarithm():
    x = np.geomspace(1e-300, 1e300, SIZE)
    np.testing.assert_allclose(applied(PRECISE_LOG, x), np.log(x), rtol=1e-13)


def test_log_gamma_over_every_prior_and_count():
    x = np.geomspace(1e-12, 2.0**31, SIZE)
    shifted = applied(LOG_GAMMA, x) + np.log(2 * np.pi) / 2
    np.testing.assert_allclose(shifted, special.gammaln(x), rtol=1e-13, atol=1e-8)


def test_any_lane_can_take_any_other():
    places = np.random.default_rng(0).integers(LANES, size=SIZE)
    numbers = Numbers(single=np.arange(SIZE), places=places)
    _permute(numbers)
    np.testing.assert_array_equal(numbers.single, np.arange(SIZE) // LANES * LANES + places)


@pytest.mark.parametrize("features", ["", "+avx2"], ids=["no shuffles", "avx2"])
def test_lanes_are_permuted_alike_on_narrower_processors(features, tmp_path):
    if features and not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    test = f"{__file__}::{test_any_lane_can_take_any_other.__name__}"
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=os.environ | narrow, check=True)


def test_uniforms_are_open_even_and_independent():
    values = drawn(UNIFORM)
    assert 0 < values.min() < values.max() < 1
    assert_uniform(values)
    cells = np.histogram2d(values[::2], values[1::2], bins=16, range=[(0, 1), (0, 1)])[0]
    assert stats.chisquare(cells.ravel()).pvalue > 1e-5


def test_a_vector_of_uniforms():
    numbers = Numbers(random_state=7, single=np.zeros(SIZE))
    _fill_by_lanes(numbers)
    assert_uniform(numbers.single)
    for gap in (1, 2, LANES // 2, LANES):  # lanes of one vector, and one lane of successive vectors
        first, second = numbers.single.reshape(-1, 2, gap).transpose(1, 0, 2).reshape(2, -1)
        cells = np.histogram2d(first, second, bins=16, range=[(0, 1), (0, 1)])[0]
        assert stats.chisquare(cells.ravel()).pvalue > 1e-5


def test_a_logarithm_of_a_ratio_and_a_ratio_of_gamma_functions():
    rng = np.random.default_rng(0)
    top, shapes = 10 ** rng.uniform(-25, 25, SIZE).astype(np.float32), 10 ** rng.uniform(-6, 12, SIZE)
    top[SIZE // 2 :] = rng.uniform(0.5, 2, SIZE // 2)
    numbers = Numbers(single=top.copy(), double=shapes.copy())
    _take_ratios(numbers)
    logarithms = np.log2(top.astype(float)).reshape(-1, 2, CHUNK)
    found = numbers.single.reshape(-1, 2, CHUNK)[:, 0]
    np.testing.assert_allclose(found, logarithms[:, 0] - logarithms[:, 1], rtol=3e-7, atol=5e-7)
    np.testing.assert_allclose(numbers.double, special.poch(shapes, 0.5) ** 2, rtol=1e-8)


@pytest.mark.parametrize(("strength", "n_rows"), [(0.5, 3), (0.5, 6), (0.01, 5000), (3, 40), (30, 3000)])
def test_table_counts_are_those_of_seating_row_by_row(strength, n_rows):
    exact = np.array([1.0])
    for earlier in range(n_rows):
        exact = np.convolve(exact, np.array([earlier, strength]) / (strength + earlier))
    numbers = Numbers(random_state=7, double=np.zeros(SIZE))
    _fill_tables(numbers, float(strength), n_rows)
    tables = numbers.double.astype(int)
    assert_uniform(np.cumsum(exact)[tables] - exact[tables] * np.random.default_rng(0).random(SIZE))


@pytest.mark.parametrize("strength", [0.0, 1e-300])
def test_a_product_with_no_weight_has_one_table(strength):
    numbers = Numbers(random_state=7, double=np.zeros(SIZE))
    _fill_tables(numbers, strength, 10**7)
    assert (numbers.double == 1).all()


def test_normals():
    assert_uniform(stats.norm.cdf(drawn(NORMAL)))


@pytest.mark.parametrize("shape", [1e-6, 1e-3, 0.3, 1, 1.5, 40, 1e7])
def test_gamma_variates_of_any_shape(shape):
    assert_uniform(stats.loggamma.cdf(drawn(LOG_GAMMA_VARIATE, shape), shape))


@pytest.mark.parametrize("count", [1, 2, 1000])
@pytest.mark.parametrize("shape", [1e-6, 1e-3, 0.3, 5, 1000])
def test_beta_variates_of_any_shape(shape, count):
    logs = drawn(LOG_BETA_VARIATE, shape, count)
    # Where x underflows, the distribution function is x**shape / (shape * B(shape, count)).
    in_the_tail = np.exp(np.minimum(shape * logs - np.log(shape) - special.betaln(shape, count), 0))
    assert_uniform(np.where(logs < -100, in_the_tail, stats.beta.cdf(np.exp(logs), shape, count)))
