"""The training criterion: label-smoothed cross-entropy, over the whole vocabulary or by a sampled softmax."""

from torch import Tensor

from dragoman.kernels import ops
from dragoman.kernels.accelerate import Accelerated
from dragoman.nn import LabelSmoothing, Packed
from dragoman.nn.adapters import AdaptedGenerator
from dragoman.training.sampled_softmax import HardNegatives, sample_candidates

_LOG_ZERO = -1e4  # its exponential is 0 as well, and so is its product with 0


def loss(
    model: Accelerated,
    source: Packed,
    inputs: Packed,
    labels: Tensor,
    smoothing: float = 0.0,
    samples: int = 0,
    hard_negatives: HardNegatives | None = None,
    proposal: Tensor | None = None,
) -> Tensor:
    """LabelSmoothing(smoothing)(model(source, inputs), labels), without ever holding the logits.

    With `samples` it is a quicker estimate, in which so many tokens stand for all that are neither labels nor among
    the `hard_negatives`, which the model itself likes best. They are drawn by the `proposal`, or else evenly.
    """
    if not model.fuses_loss or model.is_bypassed():
        return LabelSmoothing(smoothing)(model(source, inputs), labels)
    x, generator = model.hidden_states(source, inputs), model.generator
    hardest = (hard_negatives.hardness(x, model.precision), hard_negatives.count) if samples and hard_negatives else ()
    tokens, counts, places = sample_candidates(
        generator.allowed, labels, samples, proposal, *hardest, fixed_number=not labels.is_cpu
    )
    spread, correction = counts / counts.sum(), counts.log().clamp(min=_LOG_ZERO)
    weight, bias = ops.embedding(generator.weight, tokens), generator.bias.index_select(0, tokens) + correction
    if isinstance(generator, AdaptedGenerator):
        weight = weight + generator.rows(tokens)
    # A softmax ignores what all rows have in common, but rounding does not. Its errors would push the states along that
    # vector, with no true gradient to push back, until after some thousands of steps the model wrote only rare tokens.
    weight = weight - weight.mean(0)
    estimate = ops.linear_cross_entropy(x, weight, bias, places, spread, smoothing, model.precision)
    return estimate + (smoothing * spread).dot(correction)
