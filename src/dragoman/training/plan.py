"""The plan: default hyperparameters, a model's shape and recipe, from the size of the corpus and of the budget.

Two numbers decide nearly everything: how many tokens the run will see, and how many the corpus has.
The first limits what a model can learn; their ratio, the epochs, says how hard it must be kept from memorising.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dragoman import edits
from dragoman.config.schedule import paper_peak
from dragoman.config.settings import MAX_TOKENS, ModelSettings, Task, TrainingSettings, override
from dragoman.corpus import Corpus
from dragoman.text.bpe import BASE_VOCAB_SIZE, min_vocab_size
from dragoman.training import layout, short_answers
from dragoman.training.budget import Budget
from dragoman.training.cost import time_per_token
from dragoman.training.modality import modality_of

# The last shape is chosen with which the run will see so many tokens, of a corpus that has so many. Text that is
# seldom repeated supports a larger model sooner. The rows from 256 on continue the trend of those before.
_SHAPES = (
    # d_model, encoder and decoder layers; then (seen, corpus), of which one must be reached
    ((64, 2, 1), [(0, 0)]),
    ((96, 2, 2), [(400_000, 0)]),
    ((128, 3, 2), [(2_000_000, 0)]),
    ((192, 4, 2), [(7_000_000, 300_000)]),
    ((256, 4, 2), [(30_000_000, 10_000_000), (65_000_000, 1_500_000)]),
    ((256, 6, 3), [(55_000_000, 15_000_000)]),
    ((384, 6, 3), [(150_000_000, 30_000_000), (330_000_000, 10_000_000)]),
    ((512, 6, 6), [(800_000_000, 40_000_000)]),
)
_MOST_EPOCHS, _FEWEST_STEPS = 100, 600
_ROOM = 1.4  # times the pairs that a run should see, for an estimate that is too low and for what cleaning drops

_REGULARISERS = {
    # the passes from which a setting grows, and the most that it grows to
    "join_pairs": (8, 0.4),
    "label_smoothing": (8, 0.2),
    "both_ways": (25, 0.8),
    "weight_decay": (25, 0.2),
}
_STEPS_AT_FULL_RATE, _LOWEST_RATE = 1200, 0.5
_TO_LEARN_COMMON_WORDS = 1_000_000  # tokens; until then, a model needs the ordinary sentences most
_MOST_SHARED, _USUAL_REACH = 0.5, 128 * TrainingSettings().learning_rate

_BOTH_WAYS_TO_TRANSLATE_BACK = 0.6  # at least
_BACK_TRANSLATED = 0.2  # in one round at most, as a share of the sentences that the run will see

ROUNDS = (0.4, 0.7, 1.0)
"""When untranslated text is translated back, in shares of the time for which the model learns both directions."""

CHOICE = 3
"""`rare_first` takes one pair in so many at least. The very rarest are lists and debris more often than sentences."""

SUBSTITUTIONS = {"stand_ins": 0.1, "copying": 0.5}
FOR_OTHER_TASKS = {"max_length": MAX_TOKENS, "word_dropout": 0.0, "stand_ins": 0.0, "copying": 0.0}
"""A story or an article may be long, and its answer may hang on any one token."""


@dataclass(frozen=True)
class Plan:
    model: ModelSettings
    training: TrainingSettings
    pairs: int  # to train on: all, unless the time is too short to see them
    dev_tokens: int  # to translate at each validation
    steps: int  # an estimate
    most_epochs: int = _MOST_EPOCHS  # in a budget of minutes, unless they make fewer steps than the next
    fewest_steps: int = _FEWEST_STEPS
    back_translated: int = 0  # sentences in each round

    @property
    def longest(self) -> int:
        """The most tokens that a side of a pair may have."""
        return min(self.training.max_length, self.model.max_positions)

    def last_step(self, budget: Budget, batches_per_epoch: int) -> int:
        """Where a run ends. With minutes, it is where more passes stop helping, unless the time is up first."""
        if budget.unit == "minutes":
            return max(self.fewest_steps, self.most_epochs * batches_per_epoch)
        return int(budget.amount) * (batches_per_epoch if budget.unit == "epochs" else 1)

    def describe_shape(self) -> str:
        m = self.model
        layers, details = "layers", f"d_ff {m.d_ff}, {m.heads} heads"
        if m.architecture == "rnn":
            layers = f"{m.cell.upper()} layers"
            details = f"{m.score} attention" if m.context == "attention" else f"a fixed context ({m.context})"
        return f"{m.encoder_layers} + {m.decoder_layers} {layers}, d_model {m.d_model}, {details}"


def why_not_freezable(model: ModelSettings, custom: bool) -> str | None:
    """Adapters are merged on saving, which is sound only where the code is known."""
    if custom:
        return "a model of your own says itself what is frozen"
    if model.architecture != "transformer":
        return "this model is an RNN"
    return "dragoman.nn has been edited" if edits.edited_names() else None


def default_budget(corpus: Corpus, monolingual: int = 0) -> Budget:
    """About ten passes over the corpus on two cores, within a wait that most people accept."""
    modality = modality_of(corpus)
    size = modality.tokens() * modality.worth(monolingual)
    return Budget(clamp(round(size / 100_000), 1, 30), "minutes")


def tokens_seen(
    model: ModelSettings,
    size: float,
    budget: Budget,
    operations: float | None,
    overrides: Mapping[str, Any],
    most_epochs: float = _MOST_EPOCHS,
) -> float:
    """`operations` is what the machine can do in the time, and None when the budget is not in minutes."""
    if operations is not None:
        most = max(most_epochs * size, 100_000)
        roughly = min(operations / time_per_token(model, overrides), most)
        batch = overrides.get("batch_tokens") or batch_for(roughly, size)
        return min(operations / time_per_token(model, overrides, batch), most)
    if budget.unit == "epochs":
        return budget.amount * size
    return budget.amount * min(size, overrides.get("batch_tokens") or _batch_for_steps(budget.amount, size))


def make_plan(
    corpus: Corpus,
    budget: Budget,
    operations: float | None,
    overrides: Mapping[str, Any],
    task: Task = "translation",
    monolingual: int = 0,
) -> Plan:
    """`monolingual` counts the sentences that there are to translate back."""
    modality = modality_of(corpus)
    worth = 1 if budget.unit == "epochs" else modality.worth(monolingual)
    size = modality.tokens() * worth
    alphabet = min_vocab_size(modality.texts(corpus.stride))
    overrides = {**modality.model_settings(), **modality.recipe, **overrides}
    if task == "translation":
        overrides = {**SUBSTITUTIONS, **layout.for_translator(overrides)}
    if task == "other" and (letters := modality.word_list_letters()):
        # Single words are best read letter by letter. The first few merges only join symbols to their spaces.
        size, overrides = max(size, letters), {"vocab_size": alphabet + (alphabet - BASE_VOCAB_SIZE) // 2, **overrides}

    def regularisation(seen: float) -> dict[str, Any]:
        chosen = _regularisation(seen, size) if task == "translation" else {}
        least = _BOTH_WAYS_TO_TRANSLATE_BACK if monolingual else 0.0
        return chosen | {"both_ways": overrides.get("both_ways", max(chosen.get("both_ways", 0), least))}

    # A pass in the other direction does not count towards the most that a corpus can bear.
    most_epochs = _MOST_EPOCHS / _forward_share(regularisation(_MOST_EPOCHS * size))

    def seen_by(model: ModelSettings) -> float:
        costed = {"shared_spelling": task == "translation", **overrides}  # any share takes the same time
        return tokens_seen(model, size, budget, operations, costed, most_epochs)

    for shape, thresholds in _SHAPES:
        draft = _shape(*shape, alphabet + _merges(size, size), overrides)
        draft = _shape(*shape, alphabet + _merges(size, seen_by(draft)), overrides)
        if any(seen_by(draft) >= least_seen and size >= least_size for least_seen, least_size in thresholds):
            model = draft
    if task == "other" and short_answers.applies(corpus, overrides):
        overrides = short_answers.settings(corpus, overrides)
        model = _shape(*short_answers.shape(model, len(corpus)), model.vocab_size, overrides)
    seen = seen_by(model)
    recipe = regularisation(seen)
    if task == "translation":
        recipe |= _for_rare_words(model, seen, size, budget, overrides)
    model = override(model, {"dropout": dropout_for(_forward_share(recipe) * seen / size), **overrides})
    training = _recipe(model, task, seen, size, recipe, overrides)
    room = CHOICE if training.rare_first else _ROOM
    pairs = pairs_seen(corpus, seen / size * (worth if monolingual else 1), room) if operations else len(corpus)
    steps = math.ceil(seen / min(training.batch_tokens, size))
    each_round = min(monolingual, math.ceil(_BACK_TRANSLATED * len(corpus) * worth * seen / size))
    tokens = dev_tokens(seen, training)
    return Plan(model, training, pairs, tokens, steps, round(most_epochs * worth), back_translated=each_round)


def _regularisation(seen: float, size: float) -> dict[str, Any]:
    """What keeps a translator learning from pairs that it has met many times. It only slows a short run down.

    Each setting grows from its number of passes to four times as many, and from half a million tokens to two million.
    """
    least, chosen = vars(TrainingSettings()), {}
    for name, (passes, most) in _REGULARISERS.items():
        need = clamp(math.log(min(seen / size / passes, seen / 500_000), 4), 0, 1.0)
        chosen[name] = round(least[name] + need * (most - least[name]), 2)
    return chosen


def _for_rare_words(
    model: ModelSettings, seen: float, size: float, budget: Budget, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """What makes a large vocabulary pay, though a run meets most of its pieces only now and then."""
    recipe: dict[str, Any] = {
        "rare_first": _TO_LEARN_COMMON_WORDS <= seen < 2 * size and budget.unit != "epochs",
        "softmax_samples": clamp(round(model.vocab_size / 20, -2), 800, 1600),
    }
    if overrides.get("optimizer") != "adam":  # so AdamW has little but the embeddings
        # A rare piece's variance must outlast the steps between its uses, or as a mere sample it takes a full step.
        recipe["beta2"] = 0.999
    return recipe


def _shared_spelling(reach: float) -> float:
    """`reach` is the width times the learning rate: about how far one update can move a logit.

    A group's pieces all move together, so beyond the reach of the plan's usual models, the loss swings.
    """
    return round(_MOST_SHARED / max(1.0, reach / _USUAL_REACH) ** 2, 3)


def _forward_share(recipe: Mapping[str, Any]) -> float:
    """The share of the steps that go from source to target."""
    return 1 - recipe["both_ways"] / 2


def pairs_seen(corpus: Corpus, epochs: float, room: float = _ROOM) -> int:
    return min(len(corpus), max(math.ceil(room * len(corpus) * epochs), 20_000))


def dev_tokens(seen: float, training: TrainingSettings) -> int:
    return max(1000, round(0.02 * seen / training.validations))


def _shape(width: int, encoders: int, decoders: int, pieces: int, overrides: Mapping[str, Any]) -> ModelSettings:
    """The settings that the user left open are made to fit those that the user gave."""
    if overrides.get("architecture") == "rnn":  # which gains more from width than from depth
        width, encoders, decoders = width * 3 // 2, (encoders + 1) // 3 or 1, (decoders + 1) // 3 or 1
        overrides = {"score": "bilinear", **overrides}  # with no Q and K matrices, the score must do their work
    multiple = math.lcm(2, overrides.get("heads", 1))
    d_model = overrides.get("d_model", math.ceil(width / multiple) * multiple)
    heads = max(n for n in range(1, 17) if d_model % n == 0 and (n <= 4 or d_model / n >= 32))
    shape = {"d_model": d_model, "d_ff": 2 * d_model, "heads": heads, "vocab_size": pieces}
    return override(ModelSettings(), {**shape, "encoder_layers": encoders, "decoder_layers": decoders, **overrides})


def _merges(size: float, seen: float) -> int:
    """A piece is worth having only if training meets it often."""
    return clamp(round(12 * math.sqrt(min(size, 2.5 * seen)), -2), 200, 32_000)


def dropout_for(epochs: float) -> float:
    return round(clamp(0.05 * math.log2(max(epochs, 1) / 2), 0, 0.2), 2)


def batch_for(seen: float, size: float) -> int:
    return clamp(round(min(0.8 * math.sqrt(seen), size / 8), -1), 200, 25_000)


def _batch_for_steps(steps: float, size: float) -> int:
    batch = 1000
    for _ in range(8):  # the batch sets the tokens seen, which set the batch
        batch = batch_for(steps * batch, size)
    return batch


def _recipe(
    model: ModelSettings, task: Task, seen: float, size: float, chosen: Mapping[str, Any], overrides: Mapping[str, Any]
) -> TrainingSettings:
    batch = overrides.get("batch_tokens", batch_for(seen, size))
    steps = seen / min(batch, size)
    recipe: dict[str, Any] = {
        **chosen,
        "batch_tokens": batch,
        "word_dropout": min(0.1, dropout_for(seen / size)),
        "warmup_steps": clamp(round(steps / 30), 5, 1000),
        "validations": clamp(round(math.sqrt(seen / 100_000)), 2, 10),
    }
    if task == "translation":  # a long run ends up lower from a lower peak
        scale, full = clamp(math.sqrt(_STEPS_AT_FULL_RATE / steps), _LOWEST_RATE, 1.0), TrainingSettings()
        recipe.update(learning_rate=round(scale * full.learning_rate, 4), muon_rate=round(scale * full.muon_rate, 4))
    if overrides.get("optimizer") == "adam":
        recipe.update(learning_rate=0.5 / model.d_model, weight_decay=0.0)
        recipe.update(warmup_steps=clamp(round(steps / 5), 5, 4000))
    if overrides.get("schedule") == "paper":
        warmup = overrides.get("warmup_steps", clamp(round(steps / 5), 100, 4000))
        recipe.update(warmup_steps=warmup, learning_rate=paper_peak(model.d_model, warmup))
    training = override(TrainingSettings(), {**recipe, **overrides})
    if task != "translation":
        return training
    sharing = _shared_spelling(model.d_model * training.learning_rate)
    return override(training, {"shared_spelling": sharing, **overrides})


def clamp(value: float, low: int | float, high: int | float) -> Any:
    """A whole number if `high` is one."""
    clamped = min(max(value, low), high)
    return int(clamped) if isinstance(high, int) else clamped
