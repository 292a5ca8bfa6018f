"""The generation config: a model's own way of searching. A pretrained model brings one; ours keep the defaults."""

from dataclasses import dataclass
from typing import Annotated

from dragoman.config.settings import MAX_TOKENS
from dragoman.config.validation import Constraint, between, check_fields

MAX_BEAM = 256
LATEST_START = 50
"""max_initial_timestamp_index: the first time in a window is at most this many timestamps, or one second, into it."""

BeamSize = Annotated[int, between(1, MAX_BEAM)]
Length = Annotated[int, between(1, MAX_TOKENS)]
TokenId = Annotated[int, between(3, 2**20)]
TokenIds = Annotated[tuple[int, ...], Constraint("a list of token ids", lambda ids: min(ids, default=0) >= 0)]


@dataclass(frozen=True)
class GenerationConfig:
    """The table `search` of config.json. A comment begins with the name that transformers has for the same thing."""

    beam: BeamSize = 5  # num_beams, unless the user says otherwise
    length_penalty: Annotated[float, between(-10, 10)] = 1.0  # a beam ranks by log-probability / tokens ** this
    stop_early: bool = False  # early_stopping: a beam stops as soon as it has as many outputs as it is wide
    min_tokens: Length = 1  # min_length, before EOS
    max_tokens: Length = MAX_TOKENS - 1  # max_length
    no_repeat: Annotated[int, between(0, 100)] = 0  # no_repeat_ngram_size; 0 allows all
    opening: TokenIds = ()  # forced_bos_token_id: the forced prefix of every output
    banned: TokenIds = ()  # bad_words_ids: never written, though unlike the output mask they keep their probability
    renormalize: bool = False  # renormalize_logits: a beam shares out the probability of what is forbidden or penalized
    repetition_penalty: Annotated[float, between(0.01, 100)] = 1.0  # above 1, a token is less likely to come again
    penalized: TokenIds = ()  # what that penalty meets from the first: the original's decoder_start_token_id
    banned_first: TokenIds = ()  # begin_suppress_tokens: not written first, which is straight after all that is forced
    no_speech: TokenId | None = None  # Whisper's token for a window without speech. Its probability is reported
    first_timestamp: TokenId | None = None  # return_timestamps: tokens from this one on are times, and come in pairs

    def __post_init__(self) -> None:
        check_fields(self, lambda name: f"The search's {name}")

    @property
    def rescores(self) -> bool:
        """Whether a beam goes by other scores than the model's log-probabilities."""
        return self.renormalize or self.repetition_penalty != 1

    @property
    def stated_end(self) -> int | None:
        """The length at which this config, and not just the most that any model writes, forces the end."""
        return self.max_tokens if self.max_tokens < GenerationConfig.max_tokens else None
