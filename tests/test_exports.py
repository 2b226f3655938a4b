"""The sparc and Graphviz exports, and compression."""

import itertools
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sparc

import spnmc
from spnmc.errors import SpnmcError
from spnmc.network.anatomy import circuit_size
from spnmc.network.pruning import pruned
from spnmc.posterior.posterior import Posterior
from spnmc.store.integrity.runs import check_draw
from tests.query_models import (
    BINARY_ROWS,
    MODELS,
    binary_posterior,
    mixed_frame,
    mixed_posterior,
    quick_fit,
)


def sparc_scores(posterior, path, rows):
    posterior.export(path)
    nodes = json.loads(path.read_text())["nodes"]
    assert sum(len(node["children"]) for node in nodes) == posterior.size
    assert all(len(node["children"]) != 1 for node in nodes)
    assert len({child for node in nodes for child in node["children"]}) == len(nodes) - 1
    return sparc.CircuitNode.load(str(path)).compile().log_likelihood(rows)


@pytest.mark.parametrize(("model", "partitions"), MODELS)
def test_sparc_scores_an_export_as_we_do(model, partitions, tmp_path):
    run = binary_posterior(model, partitions).run
    posterior = Posterior(replace(run, weights=np.array([0.7, 0.0, 0.1, 0.2])))
    theirs = sparc_scores(posterior, tmp_path / "spn.json", BINARY_ROWS.astype(np.int32))
    assert theirs == pytest.approx(posterior.log_prob(BINARY_ROWS), abs=1e-4)


@pytest.mark.parametrize("names", [["colour", "id", "ripe"], ["ripe"]])
def test_variables_follow_the_users_columns(names, tmp_path):
    posterior = quick_fit(mixed_frame()[names])
    labels = {name: posterior.labels(name) for name in names if name != "id"}
    codes = np.array(list(itertools.product(*(range(len(x)) for x in labels.values()))), np.int32)
    rows = pd.DataFrame(itertools.product(*labels.values()), columns=list(labels))
    theirs = sparc_scores(posterior, tmp_path / "spn.json", codes)
    assert theirs == pytest.approx(posterior.log_prob(rows), abs=1e-4)


def test_a_real_column_is_refused_and_the_old_file_kept(tmp_path):
    (path := tmp_path / "spn.json").write_text("old")
    with pytest.raises(SpnmcError, match="cannot hold real columns"):
        mixed_posterior().export(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("partitions", ["learned", "random"])
def test_graphviz_labels_stay_text(partitions, tmp_path):
    name, label = '>]; x [URL="a"] <b>&amp;', "<img src='é'/>"
    frame = mixed_frame().rename(columns={"size": name}).replace("red", label)
    quick_fit(frame, partitions=partitions).export(tmp_path / "spn.dot", "dot")
    lines = (tmp_path / "spn.dot").read_text("utf-8").splitlines()
    boxes = [ElementTree.fromstring(line.partition("=<")[2][:-3]) for line in lines if "[label=<" in line]
    assert {element.tag for box in boxes for element in box.iter()} == {"table", "tr", "td", "i"}
    texts = {text.partition(": ")[0] for box in boxes for text in box.itertext()}
    assert texts >= {name, label, "colour", "ripe", "mass"}


@pytest.mark.parametrize(("model", "partitions"), MODELS)
def test_a_pruned_draw_is_valid_and_fits(model, partitions):
    posteriors = [binary_posterior(model, partitions)]
    posteriors += [mixed_posterior(model, partitions)] if partitions in ("learned", "random") else []
    for run in (posterior.run for posterior in posteriors):
        draw, columns = run.draws[-1], run.columns
        least, most = circuit_size([pruned(draw, columns, 1)], columns), circuit_size([draw], columns)
        assert least < most
        for budget in np.linspace(least, most, 5).astype(int):
            smaller = pruned(draw, columns, budget)
            check_draw(smaller, columns)
            assert circuit_size([smaller], columns) <= budget
        for name, array in draw.fields().items():
            assert getattr(smaller, name) == pytest.approx(array)


@pytest.mark.parametrize("fraction", [0.02, 0.2])
@pytest.mark.parametrize("with_rows", [False, True])
def test_compression_keeps_most_of_the_likelihood(fraction, with_rows, tmp_path):
    rng = np.random.default_rng(8)
    table = (rng.random((6, 24)) < 0.5)[rng.integers(6, size=900)] ^ (rng.random((900, 24)) < 0.1)
    quick_fit(table[:500], sweeps=17).save(tmp_path / "whole.h5", slim=True)
    whole = spnmc.load(tmp_path / "whole.h5")
    whole.compress(fraction, rows=table[500:700] if with_rows else None).save(tmp_path / "small.h5")
    small = spnmc.load(tmp_path / "small.h5")
    assert small.size <= fraction * whole.size
    ones = table.mean(axis=0)
    independent = np.log(np.where(table[700:], ones, 1 - ones)).sum(axis=1).mean()
    gains = [posterior.log_prob(table[700:]).mean() - independent for posterior in (small, whole)]
    assert gains[0] > 0.8 * gains[1] > 0
