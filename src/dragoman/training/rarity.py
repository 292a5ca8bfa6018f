"""Data selection by rarity: when a pass cannot be finished, the pairs with the rarest tokens come first.

A corpus says its common things over and over. What a short run lacks is the words that it has hardly met, and those
are the ones that text on other subjects is made of.
"""

import numpy as np

from dragoman.training.dataset import Examples, Indices
from dragoman.training.plan import CHOICE


def rarest_first(examples: Examples, vocab_size: int, share: float, random: np.random.Generator) -> Indices:
    """An order for a pass that will get through about this `share` of the tokens.

    So many of the rarest examples come shuffled. Then come the others, the rarer ones first.
    """
    sides, sizes = (examples.sources, examples.targets), examples.sizes
    weights = (1.0 + sum(side.token_counts(vocab_size) for side in sides)) ** -0.5
    rarity = sum(side.sums(weights) for side in sides) / sizes
    # The noise mixes sentences that are much alike with others, as a batch should.
    order = np.argsort(-np.log(rarity) - 0.05 * random.gumbel(size=len(sizes)), kind="stable")
    ends = sizes[order].cumsum()
    random.shuffle(order[: ends.searchsorted(max(share, 1 / CHOICE) * ends[-1])])
    return order
