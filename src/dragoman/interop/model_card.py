"""The model card, in Markdown: what a model does, how it was made and how well it scored."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from dragoman.config.settings import ONLY_FOR, VARIANTS, ModelSettings
from dragoman.interop.portable import PortableModel
from dragoman.storage.folder import ModelConfig
from dragoman.storage.provenance import history, section
from dragoman.text.languages import language_of, language_tag
from dragoman.text.lines import SURROGATE, harmless

_SCORES = {
    "dev_bleu": "BLEU",
    "dev_chrf": "chrF",
    "dev_wer": "Word error rate",
    "dev_f1": "F1",
    "dev_loss": "Loss",
}
_FACTS = {"date": "Date", "pairs": "Training pairs", "budget": "Budget", "seed": "Seed", "computed_on": "Computed on"}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def front_matter(config: ModelConfig) -> str:
    """JSON's lists and strings are YAML's too. Only known codes and hub names go in, since the hub checks both."""
    fields: dict[str, object] = {"library_name": "transformers", "tags": ["dragoman"]}
    if config.task == "translation":
        fields["pipeline_tag"] = "translation"
    labels = config.multilingual.tags if config.multilingual else config.langs or ()
    if languages := [language_of(label) for label in labels if language_tag(label)]:
        fields["language"] = list(dict.fromkeys(languages))
    if _HUB_NAME.fullmatch(base := str(history(config.training)[-1].get("imported_from"))):
        fields["base_model"] = base
    return "".join(["---\n", *(f"{key}: {json.dumps(value)}\n" for key, value in fields.items()), "---\n\n"])


def model_card(model: PortableModel, code: str = "") -> str:
    """`code` is the Python that runs the exported model."""
    config, settings = model.config, model.settings
    title = "Translation" if config.task == "translation" else "Text to text"
    title += " from {} to {}".format(*map(_escape, config.langs)) if config.langs else ""
    parts = [f"# {title}", "An encoder-decoder Transformer, exported by Dragoman."]
    if config.prefix:
        parts.append(f"The model expects the prefix {_escape(repr(config.prefix))} before each input.")
    if config.multilingual:
        pieces = ", ".join(_escape(language.piece) for language in config.multilingual.languages)
        parts.append(f"It is multilingual, and these are the tokens of its languages: {pieces}.")
    if code:
        unit = "sentence" if config.task == "translation" else "input"
        parts += ["## Use", f"Give it one {unit} in each text, of up to {settings.max_positions:,} tokens."]
        parts.append(f"```python\n{code}\n```")
    for age, record in enumerate(history(config.training)):
        parts += _training(record, f"## Before that: {_name(record.get('name'))}" if age else "## Training")
    as_in_the_paper = {name for name in VARIANTS if getattr(settings, name) == getattr(ModelSettings, name)}
    shape = {
        name: value
        for name, value in vars(settings).items()
        if name not in ONLY_FOR["rnn"] and value is not None and name not in as_in_the_paper
    }
    parts += ["## Shape", _table(("Setting", "Value"), (shape | {"vocab_size": len(model.pieces)}).items())]
    return "\n\n".join(parts) + "\n"


def _training(record: Mapping[str, Any], heading: str) -> list[str]:
    parts = [heading]
    if "imported_from" in record:
        parts.append(f"Imported from {_name(record['imported_from'])}. See that model for its data and its licence.")
    if "license" in record:
        parts.append(f"Its licence is {_escape(record['license'])}.")
    if base := section(record, "started_from"):
        parts.append(f"Fine-tuned from {_name(base.get('name'))}.")
    result, before = section(record, "result"), section(record, "before")
    facts = [(label, record[key]) for key, label in _FACTS.items() if key in record]
    facts += [(key.title(), result[key]) for key in ("step", "seconds") if key in result]
    if facts:
        parts.append(_table(("Run", "Value"), facts))
    columns = {"Before fine-tuning": before, "After": result} if before else {"Score": result}
    if scored := [key for key in _SCORES if result.get(key) is not None]:
        rows = ([_SCORES[key], *(scores.get(key) for scores in columns.values())] for key in scored)
        parts.append(_table(("On the dev set", *columns), rows))
    if recipe := section(record, "settings"):
        parts.append(_table(("Recipe", "Value"), recipe.items()))
    return parts if len(parts) > 1 else [heading, "Nothing is recorded."]


def _name(name: object) -> str:
    """A hub's name whole, and of a path only the end."""
    name = str(name or "another model")
    return _escape(name if _HUB_NAME.fullmatch(name) else re.split(r"[/\\]", name.rstrip("/\\"))[-1])


def _table(header: tuple[str, ...], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *(map(_escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape(value: object) -> str:
    """On one line, and with no character that Markdown or HTML would act on."""
    if isinstance(value, bool):
        return str(value).lower()
    text = f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
    return _MARKUP.sub(r"\\\g<0>", harmless(SURROGATE.sub("\ufffd", text)))
