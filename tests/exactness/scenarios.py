"""What the Geweke test runs: every move, under each model."""

from dataclasses import replace

from tests.exactness.cases import (
    COINS,
    KINDS,
    MIXTURE_TREE,
    REGION_TREE,
    WEIGHTED_GRAPH,
    alpha_by_size,
    gamma_by_size,
    joint_model,
    mixed_leaves,
)
from tests.exactness.geweke import INFERRED, Scenario
from tests.exactness.moves import (
    SAMPLERS,
    TWO_BLOCKS,
    ChainSweep,
    columns,
    columns_in_pairs,
    joint_priors,
    leaf_priors,
    split_merge,
    tables,
    weights,
)
from tests.oracle import Learned, Model

MIXED = mixed_leaves()
WIDE = [*COINS[:3], *MIXED]
PLACED = "first column at the root"


def _scenarios(kind):
    def model(leaves, partitions, alpha=alpha_by_size, gamma=gamma_by_size):
        return Model(leaves, kind, partitions, alpha, gamma)

    def inferred(leaves, partitions):
        return model(leaves, partitions, INFERRED, INFERRED)

    random, graph = model(MIXED, "random", 2.0, 1.0), model(MIXED, WEIGHTED_GRAPH, 2.0, 1.0)
    for name in ("gibbs-1", "gibbs-all", "mh"):
        yield f"paths-random-{name}", Scenario(random, [SAMPLERS[name]], "products", repeats=5)
    for name in ("gibbs-2", "mh"):
        yield f"paths-graph-{name}", Scenario(graph, [SAMPLERS[name]], "products", repeats=5)
    tree = model(COINS[:4], REGION_TREE)
    yield "paths-tree-gibbs-all", Scenario(tree, [SAMPLERS["gibbs-all"]], "products", repeats=5)
    long = Scenario(model(MIXED, MIXTURE_TREE), [TWO_BLOCKS], "products", repeats=5, n_rows=40, n_chains=500)
    yield "paths-two-blocks", long

    if kind == "dag":
        yield "beta", Scenario(graph, [weights], "lower beta squared", repeats=3)
    for name, partitions in ("graph", WEIGHTED_GRAPH), ("tied-by-size", "random"):
        scenario = Scenario(
            inferred(COINS[:4], partitions), [weights], "root log alpha", repeats=5, n_rows=12
        )
        yield f"concentrations-{name}", scenario

    priors = Scenario(graph, [leaf_priors], "NormalInverseGamma prior", repeats=3, infers_leaves=True)
    yield "leaf-priors", priors if kind == "dag" else replace(priors, model=random)

    yield (
        "columns-by-size",
        Scenario(model(COINS, Learned([-1, 0])), [columns], PLACED, repeats=2, n_chains=500),
    )
    fork = inferred(WIDE, Learned([-1, 0, 0]))
    yield "columns-in-pairs", Scenario(fork, [columns_in_pairs], PLACED, repeats=2, n_chains=500)

    together = {"changes": "products", "rounds": 3, "n_chains": 300, "infers_leaves": True}
    learned, samplers = (
        inferred(WIDE, Learned([-1, 0, 1])),
        ["gibbs", "mh"] if kind == "dag" else ["mh", "gibbs"],
    )
    for name, sampler, whole in zip(
        ("learned", "random"), samplers, (learned, inferred(MIXED, "random")), strict=True
    ):
        yield f"chain-{name}-{sampler}", Scenario(whole, [ChainSweep(sampler)], **together)


SCENARIOS = {f"{kind}-{name}": scenario for kind in KINDS for name, scenario in _scenarios(kind)}


def _joint_scenarios():
    for name in ("gibbs-1", "gibbs-all", "mh"):
        yield (
            f"paths-{name}",
            Scenario(joint_model(), [SAMPLERS[name]], "joint (5, 6) fills", repeats=5, n_chains=500),
        )
    inferred = {"infers_leaves": True, "n_chains": 400}
    yield "priors", Scenario(joint_model(), [joint_priors], "joint (5, 6) log nu", repeats=2, **inferred)
    whole = joint_model(INFERRED, INFERRED)
    yield "chain", Scenario(whole, [ChainSweep("gibbs")], "products", rounds=2, **inferred)


SCENARIOS |= {f"dag-joint-{name}": scenario for name, scenario in _joint_scenarios()}


def _group_scenarios():
    """The middle scope of the deep tree has urns both above and below it."""
    models = {
        "deep": Model(COINS[:4], "dag", REGION_TREE, alpha_by_size, gamma_by_size),
        "mixed": Model(MIXED, "dag", MIXTURE_TREE, 1.5, 2.0),
        "joint": joint_model(),
    }
    for name, model in models.items():
        for move in (tables, split_merge):
            n_chains = 250 if name == "joint" else 400
            yield (
                f"{move.__name__}-{name}",
                Scenario(model, [move], "products", 3, n_rows=12, n_chains=n_chains),
            )


SCENARIOS |= {f"dag-{name}": scenario for name, scenario in _group_scenarios()}
