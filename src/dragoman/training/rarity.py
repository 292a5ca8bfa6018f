"""Data selection by rarity: when a pass cannot be finished, the pairs with the rarest tokens come first.

A corpus says its common things over and over. What a short run lacks is the words that it has hardly met, and those
are the ones that text on other subjects is made of.
"""

import numpy as np
from numpy.typing import NDArray

from dragoman.training.dataset import Examples, Indices
from dragoman.training.plan import CHOICE


def rarest_first(examples: Examples, counts: NDArray[np.int64], share: float, random: np.random.Generator) -> Indices:
    """An order for a pass that will get through about this `share` of the tokens, whose `counts` are given.

    So many of the rarest examples come first. Half as many again follow, in case the machine is quicker than it seemed,
    and then the rest. Each part is shuffled.
    """
    weights, sizes = (1.0 + counts) ** -0.5, examples.sizes
    rarity = (examples.sources.sums(weights) + examples.targets.sums(weights)) / sizes
    # The noise mixes sentences that are much alike with others, as a batch should.
    order = np.argsort(-np.log(rarity) - 0.05 * random.gumbel(size=len(sizes)), kind="stable")
    ends = sizes[order].cumsum()
    cuts = ends.searchsorted(max(share, 1 / CHOICE) * ends[-1] * np.array([1, 1.5]), "right")
    for part in np.split(order, cuts):
        random.shuffle(part)
    return order
