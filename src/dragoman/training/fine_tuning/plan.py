"""The plan of a fine-tuning run: what is refused, the dev set, the recipe, and what the new model inherits."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING, Any

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import TrainingSettings, override
from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.storage.folder import OUTPUT_MASK, ModelConfig, Weights
from dragoman.storage.provenance import inherited_record
from dragoman.text.imported import ImportedTokenizer
from dragoman.text.languages import is_misspelling
from dragoman.text.lines import harmless
from dragoman.text.wording import counted
from dragoman.training import cost, plan
from dragoman.training.budget import Budget
from dragoman.training.checkpoint import Inheritance
from dragoman.training.corpora import count_sources, same_languages
from dragoman.training.modality import modality_of

if TYPE_CHECKING:
    from dragoman.training.fine_tuning.base_model import Base
    from dragoman.training.train import Job

FEWEST_PAIRS, FEWEST_DEV_PAIRS = 100, 40

# A corpus stands for a domain of its own from a tenth of the pairs that the model learnt from, within these bounds.
_DOMAIN_SHARE, _DOMAIN_PAIRS = 0.1, (1000, 5000)

_MAY_CHANGE = ("dropout", "embedding_dropout", "attention_dropout", "feed_forward_dropout")

_RELATIVE_RATE = 1e-3  # Adam moves a weight by about its rate each step: so much of a typical weight
_OTHER_JOB = 10  # times that rate, but never for the matrices of a wide model
_ADAPTER_RATE = 0.02  # Muon's, in a run of 1,000 steps. A shorter one must take longer strides
_NARROWEST_FOR_ADAPTERS, _LEAST_RANK = 256, 16
_MOST_ACTIVATIONS = 4e8  # of a micro-batch
_OWN_RATE = 0.3  # of the rates that our own models start with
_BOUNDED_RATE = 0.05  # the same, where the model may move only a little
_FEW_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 3, 20, 150
_WIDEST_RATIO = 3.0  # of a length cap that is kept
_TWO_CORES = 5e11  # operations a second


def check_base(folder: Path, base: ModelConfig, overrides: Mapping[str, Any], has_build: bool) -> None:
    if base.custom and not has_build:
        raise DragomanError(
            f"The model in {folder} is a custom one: a function built it, and no code is ever stored.",
            "Fine-tune it from Python with that function, as in dragoman.train(..., from_model=DIR, model=build).",
        )
    for name, own in vars(base.model).items():
        if name not in _MAY_CHANGE and overrides.get(name, own) != own:
            raise DragomanError(
                f"The model in {folder} has {name} {own}, which fine-tuning cannot change to {overrides[name]}.",
                "Leave out that setting and any preset, or --from.",
            )


def check_size(corpus: Corpus) -> None:
    if (count := count_sources(corpus, FEWEST_PAIRS)) < FEWEST_PAIRS:
        raise DragomanError(
            f"{corpus.name} has {counted(count, 'different source')}, and fine-tuning needs {FEWEST_PAIRS}: "
            "from fewer, a model forgets more than it learns.",
            f"{modality_of(corpus).in_place_of_fine_tuning}To teach these pairs, add them to the original corpus or "
            "to another large one, and train on that. If the model need keep nothing that it knew, add --forget.",
        )


def fewest_dev_pairs(job: "Job") -> int:
    return FEWEST_DEV_PAIRS if job.base and not job.forget else 0


def default_budget(corpus: Corpus, base: "Base") -> Budget:
    """About three passes on two cores."""
    tokens = 3 * modality_of(corpus).tokens()
    minutes = tokens * cost.time_per_token(base.config.model, _trained_parts(base, tokens, True)) / _TWO_CORES / 60
    return Budget(plan.clamp(math.ceil(minutes), 1, 30), "minutes")


def make_plan(
    base: "Base",
    corpus: Corpus,
    budget: Budget,
    operations: float | None,
    overrides: Mapping[str, Any],
    inherited: Inheritance,
) -> plan.Plan:
    modality, model = modality_of(corpus), base.config.model
    size = modality.tokens()

    def seen_with(parts: Mapping[str, Any]) -> float:
        optimizer = {"optimizer": "adam"} if isinstance(base.tokenizer, ImportedTokenizer) and not parts else {}
        seen = plan.tokens_seen(model, size, budget, operations, {**optimizer, **parts, **overrides})
        return min(seen, max(_MOST_EPOCHS * size, 30_000)) if operations else seen

    parts = _trained_parts(base, seen_with(_trained_parts(base, size, inherited.same_job)), inherited.same_job)
    if parts and inherited.same_job and overrides.get("lora_rank") != 0 and seen_with(parts) < _FEW_EPOCHS * size:
        # While most pairs are still new, seeing more of them is worth more than what the lowest layers could learn.
        parts["frozen_layers"] = model.encoder_layers // 2
    seen, own = seen_with(parts), TrainingSettings()
    # An update of a large model takes as long as some hundred tokens do, so its batches are not as small.
    batch = overrides.get("batch_tokens", max(plan.batch_for(seen, size), plan.clamp(size / 8, 200, 1000)))
    steps = math.ceil(seen / min(batch, size))
    recipe: dict[str, Any] = {
        "batch_tokens": batch,
        "warmup_steps": plan.clamp(steps / 20, 5, 500),
        "validations": plan.clamp(round(math.sqrt(seen / 100_000)), 3, 30),
        **modality.recipe,
    }
    if isinstance(base.tokenizer, ImportedTokenizer):
        recipe |= _imported_recipe(base, parts, overrides, batch, steps, inherited.same_job)
        if recipe["optimizer"] == "muon":
            model = dataclasses.replace(model, dropout=min(plan.dropout_for(seen / size), 0.1))
    else:
        rate = _BOUNDED_RATE if inherited.anchored else _OWN_RATE
        recipe |= {"learning_rate": rate * own.learning_rate, "muon_rate": rate * own.muon_rate}
        recipe |= {"weight_decay": 0.0 if inherited.anchored else own.weight_decay}
        recipe |= plan.SUBSTITUTIONS
        model = dataclasses.replace(model, dropout=max(model.dropout, plan.dropout_for(seen / size)))
    training = override(own, recipe | dict(overrides))
    dev_tokens = max(plan.dev_tokens(seen, training), round(FEWEST_DEV_PAIRS * size / len(corpus)))
    pairs = plan.pairs_seen(corpus, seen / size) if operations else len(corpus)
    return plan.Plan(override(model, overrides), training, pairs, dev_tokens, steps, _MOST_EPOCHS, _FEWEST_STEPS)


def _imported_recipe(
    base: "Base", parts: Mapping[str, Any], overrides: Mapping[str, Any], batch: int, steps: int, same_job: bool
) -> dict[str, Any]:
    """Muon for adapters, and Adam for the rest. With Adam, adapters are scaled to take the matrices' own recipe."""
    uses_muon = bool({**parts, **overrides}.get("lora_rank")) and overrides.get("optimizer") != "adam"
    rate = _RELATIVE_RATE * _typical_weight(base.weights)
    if not same_job and (uses_muon or not parts):  # there is far more to learn, and less to spoil
        rate *= _OTHER_JOB
    recipe = {
        **parts,
        "optimizer": "muon" if uses_muon else "adam",
        "learning_rate": rate,
        "accumulation": math.ceil(batch * cost.activations_per_token(base.config.model) / _MOST_ACTIVATIONS),
        **{"weight_decay": 0.0, "label_smoothing": 0.0, "average_share": 0.0, "decay_share": 1.0},
        **{"softmax_rivals": max(batch // 2, 200), "softmax_samples": 300},
    }
    if uses_muon:
        recipe["muon_rate"] = round(_ADAPTER_RATE * (1000 / plan.clamp(steps, 100, 100_000)) ** 0.25, 4)
        recipe["lora_scale"] = 1.0 if same_job else 2.0
    return recipe


def _trained_parts(base: "Base", seen: float, same_job: bool) -> dict[str, Any]:
    """What is trained of an imported model, in a run of so many tokens, and how precisely.

    Adapters learn more in a minute than the matrices themselves, since Muon is affordable for them, and they forget
    less. They get about a weight for each token, as more learn no faster. A narrow model's would save nothing.
    """
    model = base.config.model
    if not isinstance(base.tokenizer, ImportedTokenizer) or model.d_model < _NARROWEST_FOR_ADAPTERS:
        return {}
    wanted = seen * (1 if same_job else 2) / cost.adapter_weights(model, rank=1)
    rank = plan.clamp(2 ** math.ceil(math.log2(max(wanted, 1))), _LEAST_RANK, model.d_model // 4)
    # Other languages give the pieces other uses. But a multilingual model's table is huge, and serves all of them.
    keeps_tables = same_job or base.config.multilingual is not None
    return {"lora_rank": rank, "freeze_embeddings": keeps_tables, "precision": "int8"}


def _typical_weight(weights: Weights) -> float:
    """The median size of the layers' weights. T5's are ten times BART's, and so is the rate that suits it."""
    from dragoman.training.fine_tuning.freezing import typical_size  # which loads PyTorch, as no refusal needs to

    sizes = [typical_size(array[:64]) for name, array in weights.items() if array.ndim == 2 and ".layers." in name]
    return median_low(sizes)


def inheritance(base: "Base", job: "Job", corpus: Corpus, sample: Corpus) -> Inheritance:
    """`corpus` has all the user's pairs, and `sample` some of those that will be trained on."""
    config = base.config
    targets = base.tokenizer.encode_targets([text[:4000] for text in sample.targets])
    task = modality_of(corpus).task or job.task or config.task
    if task == config.task and not job.forget and _has_other_languages(config, corpus):
        _check_spelling(config, corpus)
    same_job = task == config.task and not (_has_other_languages(config, corpus) or base.new_languages)
    is_kept, is_a_domain = same_job and not job.forget, _is_a_domain(corpus, config)
    # A multilingual model has replay instead, and may have much to learn in a direction that it hardly knows.
    is_general = task == "translation" and isinstance(base.tokenizer, ImportedTokenizer) and not config.multilingual
    return Inheritance(
        inherited_record(base.folder.resolve().name, config.training),
        config.prefix,
        _generation_config(config.search, targets),
        min(config.length_ratio, _WIDEST_RATIO),
        base.weights[OUTPUT_MASK].copy(),
        fewest_dev_pairs(job),
        same_job,
        anchored=is_kept and not is_a_domain,
        tethered=is_kept and is_a_domain and is_general,
    )


def describe_freedom(inherited: Inheritance, base: "Base", corpus: Corpus) -> str:
    """How far the model may change. Other languages lift the bound on forgetting, so that cause is named."""
    if inherited.anchored:
        return "With so few pairs, the model may change only as far as it keeps what it knew."
    if inherited.tethered:
        return "The model will specialise in these pairs, as far as it still translates other text."
    if _has_other_languages(base.config, corpus):
        ours, its = (harmless(" to ".join(langs or ()), 80) for langs in (corpus.langs, base.config.langs))
        return f"These pairs are {ours}, and the model is {its}. It will learn them, and may forget its own languages."
    return "The model will specialise in these pairs, and may forget what they never show."


def _has_other_languages(base: ModelConfig, corpus: Corpus) -> bool:
    """As far as they are known. A model of many languages is in the corpus's already."""
    has_many = base.multilingual or base.model.front_end == "whisper"
    return bool(base.langs and corpus.langs and not has_many and not same_languages(base.langs, corpus.langs))


def _check_spelling(base: ModelConfig, corpus: Corpus) -> None:
    """Taken for another language, a slip would lift the bound on forgetting."""
    for label, own in zip(corpus.langs or (), base.langs or (), strict=True):
        if is_misspelling(label, own):
            raise DragomanError(
                f"{harmless(label, 40)!r} is no known language, and looks like a slip for the model's {own}.",
                "Correct it, or give --langs {} {}. If it is another language, add --forget.".format(*base.langs or ()),
            )


def _is_a_domain(corpus: Corpus, base: ModelConfig) -> bool:
    """Whether there are so many pairs that the model is meant to specialise in them."""
    records = [base.training, base.training.get("started_from")]
    counts = [record.get("pairs") for record in records if isinstance(record, dict)]
    learnt = max((count for count in counts if isinstance(count, int)), default=0)
    enough = plan.clamp(_DOMAIN_SHARE * learnt, *_DOMAIN_PAIRS)
    return count_sources(corpus, enough) == enough


def _generation_config(base: GenerationConfig, targets: Sequence[Sequence[int]]) -> GenerationConfig:
    """The new targets set the lengths. A ban stays only if they hardly ever break it."""
    n, used = base.no_repeat, {token for ids in targets for token in ids}
    runs = ([tuple(ids[i : i + n]) for i in range(len(ids) - n + 1)] for ids in targets)
    repeats = sum(len(set(found)) < len(found) for found in runs)
    return GenerationConfig(
        beam=base.beam,
        renormalize=base.renormalize,
        min_tokens=len(base.opening) + 1,
        no_repeat=n if 20 * repeats < len(targets) else 0,
        opening=base.opening,
        banned=tuple(token for token in base.banned if token not in used),
    )
