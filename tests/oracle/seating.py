"""The prior probability of each way to share products among rows. A set of rows is a bitmask."""

from collections import defaultdict
from functools import cache
from math import factorial, prod


@cache
def clusterings(rows):
    """Every partition of a set of rows, each as a sorted tuple of clusters."""
    if not rows:
        return [()]
    first = rows & -rows
    found = []
    for rest in clusterings(rows - first):
        found.append((first, *rest))
        for joined in rest:
            found.append(tuple(sorted(cluster + first if cluster == joined else cluster for cluster in rest)))
    return found


@cache
def restaurant(rows, alpha):
    """Under one DP, each clustering's probability: alpha^K prod_k (n_k - 1)! / alpha^(n rising)."""
    normalizer = rising(alpha, rows.bit_count())
    return [
        prod(alpha * factorial(cluster.bit_count() - 1) for cluster in clusters) / normalizer
        for clusters in clusterings(rows)
    ]


@cache
def franchise(groups, alpha, gamma):
    """Under one hierarchical DP, each clustering's probability; a group is the rows of one sum node."""
    normalizer = prod(rising(alpha, group.bit_count()) for group in groups)
    return [
        _over_tables(tuple(sorted(_counts(cluster, groups) for cluster in clusters)), alpha, gamma)
        / normalizer
        for clusters in clusterings(sum(groups))
    ]


def rising(x, n):
    return prod(x + i for i in range(n))


@cache
def _counts(cluster, groups):
    return tuple(sorted((cluster & group).bit_count() for group in groups if cluster & group))


@cache
def _over_tables(counts, alpha, gamma):
    """The sum over table counts m_jk of prod_jk s(n_jk, m_jk) alpha^m_jk times the top urn's probability,

    gamma^K prod_k (m_k - 1)! / gamma^(m rising). A dict holds weights by number of tables.
    """
    all_products = {0: 1.0}
    for product_counts in counts:
        one_product = {0: 1.0}
        for count in product_counts:
            # s(n, m) alpha^m is the coefficient of x^m in (alpha x)(alpha x + 1)...(alpha x + n - 1).
            for seated in range(count):
                one_product = _convolve(one_product, {0: seated, 1: alpha})
        one_product = {m: weight * gamma * factorial(m - 1) for m, weight in one_product.items() if m}
        all_products = _convolve(all_products, one_product)
    return sum(weight / rising(gamma, m) for m, weight in all_products.items())


def _convolve(first, second):
    result = defaultdict(float)
    for i, x in first.items():
        for j, y in second.items():
            result[i + j] += x * y
    return result
