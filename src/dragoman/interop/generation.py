"""A Hugging Face model's generation settings as our rules of search, and what it says of its own task."""

import re
from typing import Any

from dragoman.errors import DragomanError
from dragoman.interop.hub import Pretrained
from dragoman.interop.vocabularies import Rows
from dragoman.rules import Rules
from dragoman.settings import MAX_TOKENS
from dragoman.text.vocabulary import EOS

_IDLE = {
    **{"do_sample": False, "repetition_penalty": 1, "encoder_repetition_penalty": 1, "num_beam_groups": 1},
    **{"encoder_no_repeat_ngram_size": 0, "begin_suppress_tokens": [], "sequence_bias": [], "force_words_ids": []},
}
"""Settings that we lack, and the value with which each does nothing."""

_OLD_DEFAULT = 20  # of max_length, which older versions of transformers wrote into every config


def declared_prefixes(pretrained: Pretrained) -> dict[str, str]:
    """Each task that config.json lists, and its prefix."""
    tasks = pretrained.record.get("task_specific_params")
    listed = tasks.items() if isinstance(tasks, dict) else ()
    return {name: str(settings.get("prefix") or "") for name, settings in listed if isinstance(settings, dict)}


def declared_task(pretrained: Pretrained, prefix: str) -> tuple[str, dict[str, Any]]:
    """The name and the settings of the task that config.json lists for this prefix, if there is one."""
    prefixes = declared_prefixes(pretrained)
    for name, listed in prefixes.items():
        # BART's base models list summarisation tasks for which they were never trained, without a prefix.
        if listed.strip() == prefix.strip() and (prefix or len(prefixes) == 1):
            return name, pretrained.record["task_specific_params"][name]
    return "", {}


def declared_languages(pretrained: Pretrained, task: str) -> tuple[str, str] | None:
    if named := re.fullmatch("translation_([a-z]+)_to_([a-z]+)", task):
        return named[1], named[2]
    source, target = (getattr(pretrained.tokenizer, f"{side}_lang", None) for side in ("source", "target"))
    return (source, target) if source and target and isinstance(source, str) and isinstance(target, str) else None


def convert_rules(name: str, generation: dict[str, Any], rows: Rows) -> tuple[Rules, list[str]]:
    """The rules, and the names of the settings that were left behind."""
    given = {key: value for key, value in generation.items() if value is not None}
    ours = {theirs: ours for ours, theirs in enumerate(rows.target.tolist()) if rows.writable[ours]}
    try:
        words = given.get("bad_words_ids", [])
        banned = [*(word[0] for word in words if len(word) == 1), *given.get("suppress_tokens", [])]
        opening = [ours[given["forced_bos_token_id"]]] if "forced_bos_token_id" in given else []
        # Their lengths count the decoder's start, and a forced end takes the last place.
        longest = given.get("max_length", _OLD_DEFAULT)
        longest = given.get("max_new_tokens", MAX_TOKENS if longest == _OLD_DEFAULT else longest - 1)
        rules = Rules(
            beam=given.get("num_beams", Rules.beam),
            length_penalty=given.get("length_penalty", 1.0),
            stop_early=given.get("early_stopping") is True,
            min_tokens=max(given.get("min_new_tokens", given.get("min_length", 0) - 1), len(opening) + 1),
            max_tokens=min(longest - ("forced_eos_token_id" in given and longest < MAX_TOKENS), Rules.max_tokens),
            no_repeat=given.get("no_repeat_ngram_size", 0),
            opening=tuple(opening),
            banned=tuple(sorted({ours[token] for token in banned if token in ours} - {EOS})),
        )
    except (TypeError, KeyError, DragomanError) as error:
        raise DragomanError(f"The generation settings of {name} are wrong: {error}") from None
    left = [key for key, idle in _IDLE.items() if given.get(key, idle) != idle]
    return rules, left + ["bad_words_ids of several tokens"] * any(len(word) > 1 for word in words)
