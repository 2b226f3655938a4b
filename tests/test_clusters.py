"""Flows against enumeration of the root's products; planted clusters; similar rows; their commands."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import spnmc
from spnmc.circuit.mixture import hide
from spnmc.circuit.visits import FlowMatrix, Products
from spnmc.cli import main
from spnmc.columns.reading import read_cells
from spnmc.store import slim

QUICK = {"effort": "low", "seed": 0, "threads": 1, "progress": False}
N = 600


def mixed(seed, n=N):
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, n, p=[0.2, 0.5, 0.3])
    x, y = (np.array([[0, 0], [8, 2], [2, 9]])[truth] + rng.normal(size=(n, 2))).T
    colour = np.where((truth == 2) & (rng.random(n) < 0.9), "red", rng.choice(["blue", "green"], n))
    noise = {"coin": rng.choice(["heads", "tails"], n), "noise": rng.normal(size=n)}
    return pd.DataFrame({"x": x, "y": y, "colour": colour, **noise}), truth


def planted(kind):
    rng = np.random.default_rng(1)
    truth, noise = rng.integers(4, size=N), rng.normal(size=(N, 4))
    if kind == "bits":
        return rng.integers(2, size=(4, 32))[truth] ^ (rng.random((N, 32)) < 0.08), truth
    if kind == "one column":  # whose map closes the gap
        return noise + np.outer(truth % 2, [9, 0, 0, 0]), truth % 2
    return noise + 7 * np.eye(4)[truth], truth


@pytest.fixture(scope="module")
def posterior():
    return spnmc.fit(mixed(0)[0], **QUICK)


@pytest.mark.parametrize("kind", ["bits", "one column", "gaussians"])
def test_planted_clusters_are_found(kind):
    rows, truth = planted(kind)
    labels = spnmc.fit(rows, **QUICK).clusters(rows)
    assert set(labels) == set(truth) and adjusted_rand_score(truth, labels) >= 0.95
    assert (np.diff(np.bincount(labels)) <= 0).all()


@pytest.mark.parametrize("kind", ["bits", "mixed", "correlated", "skewed", "tiny"])
def test_a_table_without_gaps_is_one_cluster(kind):
    rng = np.random.default_rng(2)
    rows = {
        "bits": rng.integers(2, size=(N, 8)),
        "mixed": pd.DataFrame({"a": rng.random(N), "b": rng.choice(list("pqr"), N), "c": rng.poisson(3, N)}),
        "correlated": rng.normal(size=(N, 1)) + 0.2 * rng.normal(size=(N, 3)),
        "skewed": rng.lognormal(0, 2, (N, 2)),
        "tiny": np.eye(3, dtype=int),
    }[kind]
    fitted = spnmc.fit(rows, **QUICK)
    assert not fitted.clusters(rows).any() and fitted.describe_clusters() == [(0, 1.0, [])]


def test_labels_mean_the_same_for_any_rows(posterior):
    rows, truth = mixed(1, 700)
    labels, by_size = posterior.clusters(rows, threads=1), np.array([2, 0, 1])[truth]
    assert (labels == by_size).mean() > 0.98
    assert np.array_equal(pickle.loads(pickle.dumps(posterior)).clusters(rows, threads=2), labels)
    assert [posterior.clusters(rows[j : j + 1])[0] for j in range(8)] == labels[:8].tolist()
    assert (posterior.clusters(rows.assign(x=np.nan)) == 1)[by_size == 1].mean() > 0.95
    assert np.array_equal(posterior.clusters(), posterior.clusters(mixed(0)[0]))
    assert posterior.clusters(rows[:0]).shape == (0,)
    shared = spnmc.Posterior(slim(posterior.run))
    assert (shared.clusters(rows) == by_size).mean() > 0.97
    with pytest.raises(spnmc.SpnmcError, match="no training rows"):
        shared.clusters()


def test_a_cluster_is_described_by_what_sets_it_apart(posterior):
    found = posterior.describe_clusters(traits=2)
    assert [cluster.share for cluster in found] == pytest.approx(np.bincount(posterior.clusters()) / N)
    assert found[0].traits[0][:2] == ("x", pytest.approx(8, abs=0.3))
    assert {trait.column: trait.value for trait in found[1].traits} == {
        "y": pytest.approx(9, abs=0.3),
        "colour": "red",
    }
    assert not {"coin", "noise"} & {trait.column for cluster in found for trait in cluster.traits}


def test_similarity_is_the_overlap_of_the_products_chances():
    rows = planted("bits")[0][:80, :6].astype(float)
    fitted = spnmc.fit(rows, partitions="factorized", chains=2, sweeps=6, **QUICK)
    rows[np.random.default_rng(0).random(rows.shape) < 0.2] = np.nan
    rows[0], mixture, expected = [0, 1, 1, 0, 0, 1], fitted.mixture, 0
    for index, weight in enumerate(mixture.weights):
        arrays = mixture.circuit(index).arrays
        n = len(arrays.product_origin)
        prior = arrays.sum_rest[-1] * arrays.product_share[:n].astype(float)
        np.add.at(
            prior,
            arrays.edge_product[: arrays.sum_edge_start[1]],
            arrays.edge_weight[: arrays.sum_edge_start[1]],
        )
        ones = arrays.leaf_chance[: 12 * n].reshape(n, 6, 2)[:, np.argsort(arrays.partition_column), 1]
        chances = prior * np.nanprod(rows[:, None] * ones + (1 - rows[:, None]) * (1 - ones), axis=2)
        chances /= chances.sum(axis=1, keepdims=True)
        expected += weight * np.minimum(chances, chances[0]).sum(axis=1)
    found = fitted.similar(rows[0], rows, n=100)
    assert found[0] == (0, pytest.approx(1)) and len(found) == 80
    assert [own.similarity for own in sorted(found)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "partitions"), [("dag", "learned"), ("tree", "learned"), ("dag", "random")]
)
def test_a_rows_weighted_flows_total_one(model, partitions):
    rows = mixed(0, 100)[0]
    fitted = spnmc.fit(rows, model=model, partitions=partitions, chains=2, sweeps=4, **QUICK)
    products = Products(fitted.mixture, np.full(fitted.schema.n_cells, 1 / fitted.schema.n_cells))
    cells, weights = (
        hide(read_cells(rows, fitted.schema), np.eye(100, fitted.schema.n_cells, dtype=bool)),
        products.weight[:, None],
    )
    assert products.project(cells, weights) == pytest.approx(1, abs=1e-4)
    assert FlowMatrix(products, cells, 1).to_rows(np.arange(100), weights).mean() == pytest.approx(
        1, abs=0.02
    )


def test_similar_rows_go_by_the_chosen_columns(posterior):
    rows, truth = mixed(0)
    found = posterior.similar(rows[5:6], rows)
    assert found[0].row == 5 and (truth[[own.row for own in found]] == truth[5]).all()
    for form in rows.loc[5], rows.loc[5].to_dict(), rows.loc[5].tolist():
        assert posterior.similar(form, rows) == found
    by_y = posterior.similar(rows[5:6], rows, columns="y")
    assert by_y == posterior.similar({"y": rows.y[5]}, rows.assign(x=0.0, colour="red"))
    assert abs(rows.y[[own.row for own in by_y]] - rows.y[5]).max() < 0.5
    for row, message in (rows[:2], "one row"), ({"x": None}, "no value"), ({"x": "wide"}, "not a number"):
        with pytest.raises(spnmc.SpnmcError, match=message):
            posterior.similar(row, rows)


def test_rows_within_one_wide_product_are_ranked_by_their_numbers():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(N, 1)) + 0.05 * rng.normal(size=(N, 3))
    found = spnmc.fit(rows, **QUICK).similar(rows[9], rows)
    assert abs(rows[[own.row for own in found]] - rows[9]).max() < 0.25


def test_commands(posterior, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    posterior.save("run.h5")
    (rows := mixed(1, 40)[0]).to_csv("rows.csv", index=False)

    def printed(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    assert "colour is red in" in printed("clusters run.h5").out
    out, err = printed("clusters run.h5 rows.csv")
    assert out.split() == ["cluster", *map(str, posterior.clusters(rows))] and "cluster 2" in err
    assert len(json.loads(printed("clusters run.h5 -o labels.csv --json").out)) == 3
    assert np.array_equal(pd.read_csv("labels.csv").cluster, posterior.clusters())
    found = json.loads(printed("similar run.h5 rows.csv --row 3 -n 2 --json").out)
    assert [own["row"] for own in found] == [own.row for own in posterior.similar(rows[3:4], rows, 3)[1:]]
    assert len(printed("similar run.h5 --like x=8 colour=blue").out.splitlines()) == 11
    assert "no row 40" in printed("similar run.h5 rows.csv --row 40", 1).err
    assert "is an input" in printed("clusters run.h5 rows.csv -o rows.csv", 1).err
    assert "Closeness" in printed("check run.h5 rows.csv").out
    assert json.loads(printed("check run.h5 rows.csv --json").out)["rows"] == 40
