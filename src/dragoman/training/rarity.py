"""Data selection by rarity: when a pass cannot be finished, the pairs with the rarest tokens come first.

A corpus says its common things over and over. What a short run lacks is the words that it has hardly met, and those
are the ones that text on other subjects is made of.
"""

import numpy as np
from numpy.typing import NDArray

from dragoman.training.dataset import Examples, Indices
from dragoman.training.plan import CHOICE


def rarest_first(examples: Examples, counts: NDArray[np.int64], share: float, random: np.random.Generator) -> Indices:
    """An order for a pass that should get through about this `share` of the tokens, whose `counts` are given.

    So many of the rarest examples come first, shuffled. A run that is quicker than planned meets those once more, and
    then any. It must not go on to the others: a model that ends on the commonest pairs forgets its rare words.
    """
    weights, sizes = (1.0 + counts) ** -0.5, examples.sizes
    rarity = (examples.sources.sums(weights) + examples.targets.sums(weights)) / sizes
    # The noise mixes sentences that are much alike with others, as a batch should.
    order = np.argsort(-np.log(rarity) - 0.05 * random.gumbel(size=len(sizes)), kind="stable")
    ends = sizes[order].cumsum()
    chosen = order[: ends.searchsorted(max(share, 1 / CHOICE) * ends[-1], "right")]
    order = np.concatenate([random.permutation(some) for some in (chosen, chosen, order)])
    return order[: sizes[order].cumsum().searchsorted(ends[-1]) + 1]
