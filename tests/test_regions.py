import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from spnmc.errors import SpnmcError
from spnmc.regions.graph import Partition, Region, RegionGraph, parents_first
from spnmc.regions.images import image_regions
from spnmc.regions.spec import parse_regions


def parse(spec, names="abcd", real=""):
    """Parse for a table with these column names, or with this many unnamed columns."""
    names = range(names) if isinstance(names, int) else list(names)

    def index(column):
        if isinstance(column, int) and 0 <= column < len(names):
            return column
        if column not in names:
            raise SpnmcError(f"there is no column {column!r}")
        return names.index(column)

    graph = parse_regions(
        spec, len(names), lambda c: [index(c)], lambda c: names[c] in list(real), names.__getitem__
    )
    assert RegionGraph.from_json(json.loads(json.dumps(graph.to_json())), len(names)) == graph
    return graph


def column_sets(graph):
    bits = np.unpackbits(graph.scopes().astype("<u8").view(np.uint8), axis=1, bitorder="little")
    return [set(np.flatnonzero(row).tolist()) for row in bits]


def test_nested_lists_are_a_tree():
    graph = parse([["d", 1], "a", "c"])
    assert graph.regions == (Region((Partition((0, 2), (1,), 1.0),)), Region((Partition((1, 3), (), 1.0),)))
    assert (graph.is_tree, graph.longest_path, graph.n_columns) == (True, 2, 4)
    assert parse((np.array([3, 1]), np.int64(0), range(2, 3))) == graph
    assert parse(list("abcd")) == RegionGraph.factorized(4)


def test_the_graph_in_the_docs(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "regions.md").read_text()
    path = tmp_path / "regions.json"
    path.write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8-sig")
    graph = parse(path)
    assert column_sets(graph) == [{0, 1, 2, 3}, {1, 2, 3}, {0, 1}, {2, 3}]
    assert graph.regions[0].partitions == (Partition((0,), (1,), 0.75), Partition((), (2, 3), 0.25))
    assert [region.alpha for region in graph.regions] == [None, None, None, 2.0]
    assert (graph.is_tree, graph.longest_path) == (False, 3)
    assert parse(str(path)) == graph


def test_equal_scopes_and_equal_partitions_merge():
    first = ["a", "b", {"blocks": ["c", "d"], "alpha": 2}]
    second = [["a", "b"], {"blocks": ["d", "c"], "gamma": 3}]
    graph = parse({"partitions": [first, second, [["d", "c"], "b", "a"], first]})
    assert [partition.weight for partition in graph.regions[0].partitions] == [0.75, 0.25]
    assert graph.regions[2] == Region((Partition((2, 3), (), 1.0),), alpha=2.0, gamma=3.0)


def test_only_a_real_column_or_a_whole_table_is_a_region_alone():
    assert column_sets(parse([["a"], ["b"], "c", "d"], real="ac")) == [{0, 1, 2, 3}, {0}]
    assert parse(["a"], "a") == parse(["a"], "a", real="a") == RegionGraph.factorized(1)
    assert parse({"blocks": ["a"], "alpha": 2}, "a").regions[0].alpha == 2


TWO = [["a", "b", ["c", "d"]], ["a", "b", "c", "d"]]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ([["a", "b"], ["b", "c", "d"]], "overlap.*column 'b'"),
        (["a", "b"], "none for columns 'c', 'd'"),
        (["a", "b", "c", "z"], "no column 'z'"),
        ([["a", "b", "c", "d"]], "one block"),
        (["a", "b", "c", "d", []], "empty list"),
        (["a", "b", "c", 3.0], "not 3.0"),
        (["a", True, "c", "d"], "not True"),
        (None, "not None"),
        ({"blocks": "abcd"}, "must be a list"),
        ({"alpha": 1}, "needs either"),
        ({"blocks": list("abcd"), "alfa": 1}, "unknown key 'alfa'"),
        ({"blocks": list("abcd"), "gamma": 0}, "gamma must be a positive"),
        ([{"blocks": ["a"], "alpha": 1}, "b", "c", "d"], "'a' is not real"),
        ({"partitions": [list("abcd"), list("abc")]}, "only some partitions.*'d'"),
        ({"partitions": TWO, "weights": [1]}, "1 weights are given for 2"),
        ({"partitions": TWO, "weights": [1e-300, 1e300]}, "too far apart"),
        *(
            ({"partitions": TWO, "weights": [1, weight]}, "weight must be a positive")
            for weight in (0, -1, "2", None, True, float("nan"), float("inf"), 10**400)
        ),
        ({"partitions": [["a", ["b", "c", "d"]], ["a", ["b", ["c", "d"]]]]}, "defined twice"),
        ({"partitions": [["a", {"blocks": list("bcd"), "alpha": a}] for a in (1, 2)]}, "two values of alpha"),
        (["a", {"ref": "x"}], "no region is named 'x'"),
        (["a", {"ref": "x", "alpha": 1}], "no key but"),
        ({"ref": "x", "regions": {"x": ["a", {"ref": "x"}]}}, "contains itself"),
        ({"blocks": list("abcd"), "regions": {"x": ["a", "b"]}}, "never referred to"),
        ({"blocks": list("abcd"), "regions": []}, "must map names"),
    ],
)
def test_a_bad_spec_gets_one_line(spec, message):
    with pytest.raises(SpnmcError, match=f"^partitions: .*{message}") as raised:
        parse(spec)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "not valid JSON"),
        (b'["a",\n "b" "c"]', "line 2"),
        (b'["\xff"]', "not valid JSON"),
        (b'{"blocks": [], "blocks": []}', "'blocks' is repeated"),
        pytest.param(b"[" * 1_000_000, "too deeply", id="deep"),
        (b'["a", "b", "c"]', "column 'd'"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    path = tmp_path / "regions.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SpnmcError, match=rf"regions\.json: .*{message}"):
        parse(path)


def test_a_shared_object_is_read_once():
    # Written out, this graph would have 2^100 copies of its innermost region.
    spec = [0, 1]
    for column in range(2, 202, 2):
        spec = {"partitions": [[spec, column, column + 1], [spec, [column, column + 1]]]}
    graph = parse(spec, 202)
    assert (len(graph.regions), graph.longest_path) == (201, 201)


def test_trees_may_be_5000_deep():
    depth = 5000
    graph = RegionGraph.from_tree(np.arange(depth) - 1, np.arange(2 * depth) // 2)
    assert graph.longest_path == depth
    assert np.bitwise_count(graph.scopes()).sum(axis=1).tolist() == list(range(2 * depth, 0, -2))
    spec = [2 * depth - 2, 2 * depth - 1]
    for column in range(2 * depth - 4, -1, -2):
        spec = [column, column + 1, spec]
    assert parse(spec, 2 * depth) == graph


@pytest.mark.parametrize("seed", range(20))
def test_a_scope_is_the_columns_at_or_below_its_region(seed):
    rng = random.Random(seed)
    n_regions = rng.randint(1, 40)
    labels = rng.sample(range(n_regions), n_regions)
    parent = [-1] * n_regions
    for position in range(1, n_regions):
        parent[labels[position]] = rng.choice(labels[:position])
    home = labels + rng.choices(labels, k=rng.randrange(150))
    expected = [set() for _ in labels]
    for column, region in enumerate(home):
        while region != -1:
            expected[region].add(column)
            region = parent[region]
    graph = RegionGraph.from_tree(parent, home)
    assert column_sets(graph) == [expected[region] for region in parents_first(parent)]
    assert graph.sizes().tolist() == [len(scope) for scope in column_sets(graph)]
    assert RegionGraph.from_json(graph.to_json(), len(home)) == graph


def test_an_ordered_tree_keeps_its_numbers():
    assert parents_first([-1, 0, 1, 0, 2, 1]) == list(range(6))


@pytest.mark.parametrize(
    ("parent", "home", "message"),
    [
        ([-1, -1], [0, 1], "one root, not 2"),
        ([-1, 2, 1], [0, 1, 2], "region 1 is not below"),
        ([-1], [0, -1], "does not exist"),
        ([-1, 0], [1, 1], "region 0 .* fewer than two"),
    ],
)
def test_a_bad_tree_is_refused(parent, home, message):
    with pytest.raises(SpnmcError, match=message):
        RegionGraph.from_tree(parent, home)


def stored(*regions):
    return RegionGraph(tuple(Region(tuple(Partition(*p) for p in region)) for region in regions)).to_json()


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (None, "malformed"),
        ([{}], "malformed"),
        ([], "does not cover"),
        (stored([]), "sum to 1"),
        (stored([((0, 1, 2), (), 0.5)]), "sum to 1"),
        (stored([((0, 1), (), 1)]), "does not cover"),
        (stored([((0, 1, 3), (), 1)]), "impossible column 3"),
        (stored([((0, 1, 2.0), (), 1)]), "impossible column 2.0"),
        (stored([((0, 1, 2), (0,), 1)]), "impossible child 0"),
        (stored([((0, 1), (1,), 1)], [((1, 2), (), 1)]), "overlap"),
        (stored([((0, 1, 2), (), 0.5), ((0, 1), (), 0.5)]), "different columns"),
        (stored([((0, 1, 2), (), 1)], [((1, 2), (), 1)]), "in no partition"),
        (stored([((0,), (1,), 0.5), ((0,), (2,), 0.5)], *[[((1, 2), (), 1)]] * 2), "same columns"),
    ],
)
def test_a_bad_stored_graph_is_refused(obj, message):
    with pytest.raises(SpnmcError, match=message):
        RegionGraph.from_json(obj, 3)


def test_an_image_tree_cuts_the_longer_side():
    assert image_regions(2, 4) == [[0, 1, 4, 5], [2, 3, 6, 7]]
    assert image_regions(3, 1, patch=1, columns="abc") == ["a", ["b", "c"]]


@pytest.mark.parametrize("both_cuts", [False, True])
@pytest.mark.parametrize(("height", "width", "patch"), [(1, 1, 2), (1, 7, 1), (5, 3, 1), (28, 28, 2)])
def test_image_regions_are_rectangles(height, width, patch, both_cuts):
    spec = json.loads(json.dumps(image_regions(height, width, patch=patch, both_cuts=both_cuts)))
    graph = parse(spec, height * width)
    assert len(graph.regions) < 4 * height * width
    for scope, region in zip(column_sets(graph), graph.regions, strict=True):
        sides = [np.ptp(axis) + 1 for axis in np.divmod(list(scope), width)]
        assert sides[0] * sides[1] == len(scope)
        assert len(region.partitions) == (2 if both_cuts and min(sides) > patch else 1)


@pytest.mark.parametrize("options", [{"height": 0}, {"width": 2.5}, {"patch": 0}, {"columns": "abc"}])
def test_a_bad_image_is_refused(options):
    with pytest.raises(SpnmcError, match="image"):
        image_regions(**{"height": 2, "width": 2, **options})
