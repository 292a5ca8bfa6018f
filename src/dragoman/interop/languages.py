"""A pretrained multilingual model's language tokens: which they are, and where its tokenizer puts them."""

from typing import Any, NamedTuple

from dragoman.errors import DragomanError
from dragoman.interop.tokenizers import TokenMap
from dragoman.text.imported import ImportedTokenizer
from dragoman.text.multilingual import LANGUAGE_PIECE, Multilingual
from dragoman.text.tokenizer import BOS

NLLB_LICENCE = (
    "NLLB's weights are published under CC BY-NC 4.0, which allows no commercial use of them or of a model "
    "fine-tuned from them. M2M100's are under the MIT licence."
)

_FAMILIES = ("m2m_100", "mbart")


class Layout(NamedTuple):
    """Ids here are the original's."""

    tokens: dict[str, int]  # of each language's piece
    source_is_last: bool
    starts_from_target: bool  # its decoder, as in mBART's older layout
    source: str | None  # the piece that its tokenizer is set to
    target: str | None  # the piece that its generation settings force, if they do

    @property
    def is_nllb(self) -> bool:
        return "eng_Latn" in self.tokens


def find_layout(name: str, model_type: str, tokenizer: Any, generation: dict[str, Any], config: Any) -> Layout | None:
    """None for a model without language tokens, as some of these architectures are."""
    # mBART's are special, but with some files not added. M2M100's tokenizer counts its own.
    special = {piece: tokenizer.convert_tokens_to_ids(piece) for piece in tokenizer.all_special_tokens}
    listed = special | tokenizer.get_added_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    tokens = {
        piece: token
        for piece, token in sorted(listed.items(), key=lambda item: item[1])
        if LANGUAGE_PIECE.fullmatch(piece) and token != tokenizer.unk_token_id and token < config.vocab_size
    }
    if not tokens and hasattr(tokenizer, "src_lang"):
        raise DragomanError(
            f"The tokenizer of {name} has no language tokens within the model's vocabulary.",
            "Copy all the tokenizer's files from the model that it was made from.",
        )
    if model_type not in _FAMILIES or not tokens:
        return None
    pieces, empty = {token: piece for piece, token in tokens.items()}, tokenizer("").input_ids
    is_last = len(empty) > 1 and empty[0] == tokenizer.eos_token_id
    starts = is_last and model_type == "mbart"
    key = "decoder_start_token_id" if starts else "forced_bos_token_id"
    target = generation.get(key, getattr(config, key, None))
    source = next((pieces[token] for token in empty if token in pieces), None)
    return Layout(tokens, is_last, starts, source, pieces.get(target) if isinstance(target, int) else None)


def import_languages(
    name: str, layout: Layout, tokenizer: ImportedTokenizer, tokens: TokenMap, langs: tuple[str, str] | None
) -> tuple[Multilingual, tuple[str, str] | None]:
    """With the default direction: the user's, or else the one that the model was saved for.

    Where the decoder starts from the target's token, `tokens` is changed to give BOS that token's row.
    """
    ours = {theirs: token for token, theirs in enumerate(tokenizer.order)}
    pieces = {piece: ours[theirs] for piece, theirs in layout.tokens.items()}
    multilingual = Multilingual.of_pieces(pieces, source_token="last" if layout.source_is_last else "first")
    if not langs and layout.source and layout.target not in (None, layout.source):
        langs = layout.source, str(layout.target)
    if layout.starts_from_target:
        if not (label := langs[1] if langs else layout.target):
            raise DragomanError(
                f"The decoder of {name} starts from its target language's token, so an import writes one language.",
                "Choose it, as in --langs en de.",
            )
        target = multilingual.find(label)
        multilingual = Multilingual(multilingual.languages, multilingual.source_token, target.tag)
        tokens.source[BOS] = tokens.target[BOS] = layout.tokens[target.piece]
    for label in langs or ():
        multilingual.find(label)
    return multilingual, langs and (multilingual.label(langs[0]), multilingual.label(langs[1]))
