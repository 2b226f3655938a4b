"""The report's page, and what its plots show."""

import io
from html.parser import HTMLParser

import numpy as np
import pytest

import spnmc
from spnmc import report
from spnmc.report.regions import outline
from spnmc.store import slim

SMALL = {"effort": "low", "chains": 2, "sweeps": 8, "seed": 0, "threads": 1}
MARKUP, MATHS, LABEL = "<script>x</script>", r"$\frac$ & 体重", "<img src=x>$a^$"


class Page(HTMLParser):
    def __init__(self, posterior, folder):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        report.write_report(posterior, folder / "page.html", title=MARKUP, threads=1)
        self.feed((folder / "page.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append((self.lasttag, text))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    flag = (rng.random(200) < 0.3).astype(int)
    return {
        MATHS: 100 + 10 * rng.normal(size=200),
        MARKUP: flag,
        "kind": np.where(flag, LABEL, "plain"),
        "coin": rng.integers(2, size=200),
    }


@pytest.fixture(scope="module")
def posterior(table):
    return spnmc.fit(table, partitions=[MATHS, "coin", [MARKUP, "kind"]], **SMALL)


def test_page_is_self_contained_and_names_stay_text(posterior, tmp_path):
    page = Page(posterior, tmp_path)
    assert page.tags.count("svg") >= 5
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert {("text", MARKUP), ("text", MATHS), ("text", LABEL), ("td", MARKUP)} <= set(page.texts)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_marginals_show_the_data_and_a_density_in_its_unit(posterior, table):
    figure = report.plot_marginals(posterior)
    figure.savefig(io.BytesIO())  # would fail if a name were taken for mathematics
    binary, real, labels = figure.axes
    assert [bar.get_height() for bar in binary.patches] == [table[MARKUP].mean(), table["coin"].mean()]
    assert labels.patches[0].get_width() == table[MARKUP].mean()
    for histogram in real.patches:  # of the data, and of the model
        shares, edges, _ = histogram.get_data()
        assert 0.9 < shares.sum() <= 1
        assert shares @ (edges[1:] + edges[:-1]) / 2 / shares.sum() == pytest.approx(100, abs=4)
    shared = report.plot_marginals(spnmc.Posterior(slim(posterior.run)))
    assert [len(axes.patches) for axes in shared.axes] == [0, 1, 0]


def test_outline_is_the_given_tree(posterior):
    root, child = outline(posterior.run, chain=1)
    assert (root.names, child.names, child.parent) == ([MATHS, "coin"], [MARKUP, "kind"], 0)
    products, at_root = posterior.run.chains[1].trace[-1, 2:4]
    assert (root.products, root.products + child.products) == (at_root, products)
    with pytest.raises(spnmc.SpnmcError, match="no draw of chain 7"):
        report.plot_regions(posterior, chain=7)


def test_strongest_pair_is_the_copied_column(posterior):
    strongest = report.plot_dependence(posterior).axes[-1].texts[0].get_text()
    assert MARKUP in strongest and "kind" in strongest


@pytest.mark.parametrize("model", ["dag", "tree"])
@pytest.mark.parametrize(
    "partitions", ["learned", "random", "factorized", spnmc.image_regions(4, 4, patch=1, both_cuts=True)]
)
def test_every_prior_outlines_each_column_once(model, partitions):
    rows = np.random.default_rng(1).integers(2, size=(30, 16))
    regions = outline(spnmc.fit(rows, model=model, partitions=partitions, **SMALL).run)
    assert sorted(name for region in regions for name in region.names) == list(range(16))
    for place, region in enumerate(regions):
        assert region.size == len(region.names) + sum(r.size for r in regions if r.parent == place)


@pytest.mark.parametrize(
    ("shape", "options", "plots"),
    [
        ((1, 1), {"model": "tree", "alpha": 2.0, "sweeps": 1, "chains": 1}, 4),
        ((30, 60), {"partitions": "random", "chains": 11, "sweeps": 2}, 5),
        ((5, 3), {"max_time": 0}, 0),
    ],
)
def test_odd_runs_get_a_page(shape, options, plots, tmp_path):
    rows = np.random.default_rng(1).integers(2, size=shape)
    assert Page(spnmc.fit(rows, **SMALL | options), tmp_path).tags.count("svg") == plots
