"""dragoman info"""

import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from dragoman.cli import options
from dragoman.cli.output import json_line, write_lines
from dragoman.text.lines import harmless
from dragoman.text.wording import counted

_UNKNOWN = "not recorded"
_SCORE_NAMES = {"bleu": "BLEU", "chrf": "chrF", "wer": "word error rate", "f1": "F1"}


def info(
    model: options.Model,
    json: Annotated[
        bool, Option("--json", metavar="", help="Write one JSON object, with null for what is not recorded.")
    ] = False,
) -> None:
    """Show a model's languages, size, data, date, scores and licence.

    Examples:
      dragoman info en-de
      dragoman info en-de --json
    """
    from dragoman.storage.description import describe_model

    facts = describe_model(model)
    if json:
        write_lines([json_line(facts)])
    else:
        write_lines(f"{label:<11}{harmless(text, 500)}" for label, text in _rows(facts))


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    own, *ancestors = facts["history"]
    yield "Model", f"{facts['name']} (format {facts['format_version']})"
    yield "Task", _task(facts)
    direction = " to ".join(map(_language, facts["langs"] or ()))
    if facts["languages"]:
        yield from _many_languages(facts)
        otherwise = "detected, unless --langs gives one" if facts["sample_rate"] else "none; --langs gives one"
        yield "Direction", f"{direction}, unless --langs gives another" if direction else otherwise
    else:
        yield "Languages", direction or _UNKNOWN
    if facts["prefix"]:
        yield "Prefix", repr(facts["prefix"])
    held = "in one file, in int8" if facts["precision"] == "int8" else "of weights"
    yield "Size", f"{facts['parameters']:,} parameters, {facts['bytes'] / 1e6:,.2f} MB {held}"
    yield "Shape", _shape(facts)
    yield "Origin", _origin(own, ancestors[0] if ancestors else None)
    yield "Data", _data(own) or _UNKNOWN
    if own["budget"] or own["steps"] is not None:
        yield "Training", _training(own)
    yield "Date", f"{own['date']}{' (of the import)' if own['imported_from'] else ''}" if own["date"] else _UNKNOWN
    yield "Scores", _scores(own)
    yield "Licence", _licence(own, ancestors)
    for ancestor in ancestors:
        details = [ancestor["imported_from"] and _origin(ancestor, None), _data(ancestor), ancestor["date"]]
        yield "Base", "; ".join(filter(None, [ancestor["name"], *details]))


def _task(facts: dict[str, Any]) -> str:
    if facts["sample_rate"]:
        return f"speech to text, at {facts['sample_rate']:,} Hz"
    return "translation" if facts["task"] == "translation" else "text to text (--task other)"


def _many_languages(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from dragoman.text.languages import english_name

    only = facts["only_target"]
    reach = "each as it is spoken or into English" if facts["sample_rate"] else "in any direction"
    yield "Languages", f"{len(facts['languages'])}, {f'each into {_language(only)}' if only else reach}:"
    names = (dict.fromkeys([tag, english_name(tag)]) for tag in sorted(facts["languages"]))
    # No line may end within a name.
    lines = textwrap.wrap(", ".join(" ".join(name).replace(" ", "\0") for name in names), 100, break_on_hyphens=False)
    yield from (("", line.replace("\0", " ")) for line in lines)


def _language(label: str) -> str:
    from dragoman.text.languages import english_name, language_tag

    tag = language_tag(label)
    return f"{english_name(tag)} ({label})" if tag and english_name(tag) != label else label


def _shape(facts: dict[str, Any]) -> str:
    pieces = counted(facts["vocab_size"], "piece")
    if facts["custom"]:  # whose function may make anything of the settings
        return f"custom, built by a function that must be given to dragoman.load; {pieces}"
    kind = "Transformer" if facts["architecture"] == "transformer" else "RNN"
    return f"{kind}, {facts['encoder_layers']} + {facts['decoder_layers']} layers, d_model {facts['d_model']}, {pieces}"


def _origin(record: dict[str, Any], base: dict[str, Any] | None) -> str:
    if base:
        return f"fine-tuned from {base['name'] or 'another model'}"
    if not record["imported_from"]:
        return "trained from scratch" if record["pairs"] is not None else _UNKNOWN
    revision = f" at {record['revision'][:12]}" if record["revision"] else ""
    earlier = f", which is based on {', '.join(record['base_model'])}" if record["base_model"] else ""
    return f"imported from {record['imported_from']}{revision}{earlier}"


def _data(record: dict[str, Any]) -> str:
    if record["datasets"]:
        return f"{', '.join(record['datasets'])} (by its model card)"
    if record["pairs"] is None:
        return ""
    corpus = f" from {record['corpus']}" if record["corpus"] else ""
    monolingual = f", and {counted(record['monolingual'], 'monolingual sentence')}" if record["monolingual"] else ""
    return counted(record["pairs"], "pair") + corpus + monolingual


def _training(record: dict[str, Any]) -> str:
    budget = record["budget"] and f"a budget of {record['budget']}"
    if record["steps"] == 0 and record["scores_before"]:
        return f"{budget}; it did not help, so the weights are the base's"
    steps = "" if record["steps"] is None else f"the weights are those of step {record['steps']:,}"
    return "; ".join(filter(None, [budget, steps]))


def _scores(record: dict[str, Any]) -> str:
    def listed(scores: dict[str, float]) -> str:
        return ", ".join(f"{_SCORE_NAMES[name]} {value:.1f}" for name, value in scores.items())

    if not record["scores"]:
        return _UNKNOWN
    pairs = counted(record["dev_pairs"], "dev pair") if record["dev_pairs"] else "its dev set"
    before = f"; before fine-tuning, {listed(record['scores_before'])}" if record["scores_before"] else ""
    return f"{listed(record['scores'])} on {pairs}{before}"


def _licence(own: dict[str, Any], ancestors: list[dict[str, Any]]) -> str:
    """A fine-tuned model's licence is for its maker to choose, but those of its bases bind them."""

    def terms(record: dict[str, Any]) -> str:
        return record["license"] + (f" ({record['license_link']})" if record["license_link"] else "")

    licensed = (each for each in ancestors if each["license"])
    bases = [f"its base {each['imported_from'] or each['name']} has {terms(each)}" for each in licensed]
    return "; ".join([terms(own) if own["license"] else _UNKNOWN, *bases])
