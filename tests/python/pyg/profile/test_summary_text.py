"""The text of the report, from made-up costs."""

from edgewise.pyg.profile.costs import KERNELS, Category, Cost
from edgewise.pyg.profile.summary import summarize

DENSE = Cost(Category.DENSE, "dense products", "BLAS", "train.py")
COSTS = {
    KERNELS: 2.07,
    DENSE._replace(line=3): 1,
    DENSE._replace(line=4): 2.99,
    DENSE._replace(line=5): 0.02,
    Cost(Category.LOADING): 1.57,
    Cost(Category.REST, "sort", "torch's", "<string>", 1): 2.25,
    Cost(Category.REST, "declined cheaply", "small", "train.py", 9): 0.1,
    Cost(Category.START_UP): 2,
}


def test_shares_add_up_and_only_what_costs_time_is_listed():
    assert summarize(COSTS, 3, 1000, on_device=False).splitlines() == [
        "10.00 s of work, apart from 5.00 s of imports and start-up",
        "  21%  Edgewise's kernels      2.07 s",
        "  40%  dense products          4.01 s",
        "  16%  loading                 1.57 s, 1.57 s of it in Edgewise",
        "  23%  the rest                2.35 s",
        "",
        "not accelerated, with backward passes",
        "  40%  dense products: BLAS",
        "       at train.py:4 (30%), train.py:3 (10%), and 1 more",
        "  22%  sort: torch's",
        "       at -c:1",
    ]


def test_it_says_when_its_figures_mean_less():
    assert "rough: they come from 50 samples" in summarize(COSTS, 3, 60, on_device=False)
    assert "the host's times" in summarize(COSTS, 3, 1000, on_device=True)
    for costs, samples in ((COSTS, 5), ({}, 0), ({Cost(Category.START_UP): 9}, 900)):
        assert summarize(costs, 3, samples, on_device=False).endswith(
            "too short to say where it went"
        )
