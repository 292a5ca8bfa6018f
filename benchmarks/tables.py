"""The layout of docs/benchmarks.md's tables: which figures of which parts each shows, and under what labels."""

from typing import NamedTuple


class Measure(NamedTuple):
    key: str
    label: str
    format: str = ""  # by default three significant digits, or all of the whole number
    bold: bool = False


class Table(NamedTuple):
    heading: str
    measures: list[Measure]
    cases_across: bool = False  # a column for each case, and not a row


class Block(NamedTuple):
    """What stands between one pair of markers."""

    parts: tuple[str, ...]
    tables: list[Table]


DEV_BLEU = Measure("dev_bleu", "Dev BLEU", ".1f")
DEV_CHRF = Measure("dev_chrf", "Dev chrF", ".1f")
NAMES_COPIED = Measure("names_copied", "% of names that reach the output", ".1f")
TEST_BLEU = Measure("test_bleu", "Test BLEU", ".1f")
PEAK_MB = Measure("peak_mb", "Peak memory, MB")
TOKENS = Measure("tokens_per_second", "Target tokens a second")
MINUTES = Measure("minutes", "Minutes", ".1f")
TEST_CHRF = Measure("test_chrf", "Test chrF", ".1f")
STEPS = Measure("steps", "Steps")
QUALITY = [DEV_BLEU, TEST_BLEU, Measure("seeds", "By seed"), TEST_CHRF, Measure("seconds", "Seconds"), PEAK_MB]
REAL_CORPUS = [
    MINUTES,
    DEV_BLEU,
    TEST_BLEU._replace(bold=True),
    TEST_CHRF,
    Measure("names", "Names in the test set"),
    Measure("names_copied", "% that reach the output", ".1f", bold=True),
    Measure("unseen", "Names that the corpus lacks"),
    Measure("unseen_copied", "% that reach the output", ".1f"),
    Measure("shape", "Model"),
    STEPS,
    Measure("first_step_seconds", "Seconds until the first step is done", ".1f"),
    Measure("early_rate", "Target tokens a second, in the first tenth"),
    Measure("late_rate", "In the last tenth"),
    PEAK_MB,
]
DROPPED = [
    Measure("pairs", "Of"),
    Measure("duplicates", "Duplicates"),
    Measure("foreign", "Wrong language"),
    Measure("lopsided", "Length ratio"),
    Measure("misaligned", "Misaligned"),
]
SPOILT = [
    Measure(f"{kind}_{score}", f"{label}: precision" if score == "precision" else "Recall", ".1f")
    for kind, label in {"random": "At random", "runs": "In runs", "language": "Language", "length": "Length"}.items()
    for score in ("precision", "recall")
]
ROUGE = [Measure(f"rouge{kind}", f"ROUGE-{kind}", ".1f") for kind in "12L"]

THROUGHPUT = [
    TOKENS,
    Measure("speedup", "Times Eole's", ".2f", bold=True),
    Measure("batch", "Target tokens a step"),
    PEAK_MB,
]
BUSY = [TOKENS, Measure("speedup", "Times the best fixed number's", ".2f", bold=True)]
TIME_TO_BLEU = [Measure("seconds", "Seconds"), Measure("speedup", "Times sooner", bold=True), DEV_BLEU, TEST_BLEU]
PROFILE = [
    Measure("gemm", "Matrix products (GEMM) of the layers, the loss and Muon", ".1f", bold=True),
    Measure("packing", "of which packing the operands", ".1f"),
    Measure("attention", "Attention, with its own small products", ".1f"),
    Measure("norm", "Residual, dropout and norm", ".1f"),
    Measure("layers", "The rest of the layers", ".1f"),
    Measure("loss_and_optimizer", "The rest of the loss and of the optimizer", ".1f"),
    Measure("python", "Python and PyTorch", ".1f"),
]
START = [
    Measure("seconds", "Seconds until training", ".1f"),
    Measure("resumed_seconds", "The same with `--resume`", ".1f"),
    PEAK_MB,
]
INFERENCE = [
    Measure("sentences_per_second", "Throughput, sentences a second"),
    Measure("peer_sentences_per_second", "The same in CTranslate2"),
    Measure("speedup", "Times CTranslate2's throughput", bold=True),
    Measure("vocabulary_map", "Its vocabulary map"),
    Measure("unmapped_speedup", "Times its throughput without that"),
    Measure("transformers_speedup", "Times that of transformers' `generate`, which is float32", ".1f"),
    Measure("share_of_logits", "% of the logits that are computed", ".1f"),
    Measure("share_of_peak", "% of the measured int8 peak", ".0f"),
    Measure("ms", "Median latency of one sentence, ms"),
    Measure("peer_ms", "The same in CTranslate2"),
    Measure("latency_speedup", "Times as quick", bold=True),
    Measure("bleu", "BLEU in int8", ".2f"),
    Measure("peer_bleu", "The same in CTranslate2", ".2f"),
    Measure("float32_bleu", "BLEU in Dragoman's float32", ".2f"),
    Measure("lines", "Lines scored"),
    Measure("screened_changes", "Of those, changed by screening"),
]
FIREFOX = [
    Measure("sentences_per_second", "Sentences a second"),
    Measure("speedup", "Dragoman's lead", bold=True),
    Measure("ms", "Median latency, ms"),
    Measure("latency_speedup", "Dragoman's lead", bold=True),
    Measure("bleu", "BLEU", ".1f"),
]
COMMANDS = [
    Measure("one_line_seconds", "Seconds for one line"),
    Measure("one_line_mb", "Peak MB for one line", ".0f"),
    Measure("bulk_mb", "Peak MB in bulk", ".0f"),
    Measure("bulk_lines", "Lines in bulk"),
]
LONG_FILES = [Measure("file_seconds", "Seconds", ".1f"), Measure("file_mb", "Peak memory, MB", ".0f")]
SERVING = [
    Measure("requests_per_second", "Requests a second"),
    Measure("speedup", "Times the peer's", bold=True),
    Measure("p50", "p50, ms", ".1f"),
    Measure("p99", "p99, ms", ".1f"),
    Measure("errors", "Failed or wrong"),
]
SOAK = [
    Measure("soak_seconds", "Seconds with 32 clients", ".0f"),
    Measure("soak_answers", "Right answers"),
    Measure("soak_errors", "Failed, or not the library's answer"),
    Measure("warm_mb", "Resident MB near the start", ".1f"),
    Measure("final_mb", "Resident MB at the end", ".1f"),
    Measure("document_characters", "Characters of a long text that one client keeps sending"),
    Measure("document_p50", "Another client's p50 for a sentence meanwhile, ms", ".1f"),
    Measure("document_p99", "Its p99, ms", ".1f"),
    Measure("document_errors", "Failed or wrong answers to either"),
]
REAL_TEXT = [
    Measure("bleu", "BLEU", ".2f"),
    Measure("verbatim_bleu", "BLEU with `--verbatim`", ".2f"),
    Measure("speed", "% of the speed of `--verbatim`", ".0f"),
    Measure("greedy_speed", "The same when greedy", ".0f"),
    Measure("tagged_speed", "An HTML file with a tag in each sentence: % of the speed of its plain text", ".0f"),
    Measure("untagged_speed", "The same file without those tags", ".0f"),
    Measure("tags", "Inline tags tried"),
    Measure("tags_right", "% around exactly the right words", ".1f", bold=True),
    Measure("tags_baseline", "The same, were they put around the last words", ".1f"),
    Measure("placeholders_once", "% of placeholders that appear once", ".1f"),
    Measure("placeholders_right", "% that are in their word's place", ".1f"),
    Measure("invented_once", "% of invented terms that appear once", ".1f"),
    Measure("invented_right", "% that are in their word's place", ".1f"),
    Measure("correlation", "Correlation of confidence with a sentence's chrF"),
    Measure("least_confident_bleu", "BLEU of the least confident fifth", ".1f"),
    Measure("most_confident_bleu", "BLEU of the most confident fifth", ".1f"),
    Measure("worst_found", "% of the worst tenth that lie in the least confident fifth", ".0f"),
]
TERMINOLOGY = [
    Measure("terms", "Terms"),
    Measure("used", "% used", ".1f", bold=True),
    Measure("strictly_used", "% used as whole words, as listed", ".1f"),
    Measure("agreeing", "% of those brought in that follow the same word as in the reference", ".0f"),
    Measure("right_before", "Sentences that had their terms with no glossary"),
    Measure("right_changed", "Those that it changed"),
    Measure("bleu", "BLEU", ".2f", bold=True),
    Measure("chrf", "chrF", ".2f"),
]
CHECKS = [
    Measure("bleu", "BLEU", ".1f"),
    Measure("verbatim_bleu", "BLEU with `--verbatim`", ".1f"),
    Measure("placeholders", "Messages with a placeholder"),
    Measure("placeholders_broken", "Those with one broken", bold=True),
    Measure("options", "Messages with an `--option`"),
    Measure("options_broken", "Those with one broken", bold=True),
    Measure("msgfmt_errors", "Errors of `msgfmt -c`", bold=True),
    Measure("digits", "Lines with digits"),
    Measure("digits_changed", "% in which they change with no warning", ".1f", bold=True),
    Measure("identifiers", "Lines with identifiers"),
    Measure("identifiers_changed", "% in which they change with no warning", ".1f", bold=True),
    Measure("flagged", "% of all lines flagged", ".1f"),
    Measure("flagged_chrf", "chrF of those", ".1f"),
    Measure("unflagged_chrf", "chrF of the others", ".1f"),
]
MULTILINGUAL = [
    Measure("lines", "Inputs"),
    Measure("same_greedy", "Greedy outputs that equal transformers'"),
    Measure("same_beam", "With a beam of 4"),
    *(
        Measure(f"bleu_{pair}", f"BLEU, {pair.replace('_', '-')}", ".1f")
        for pair in ("en_de", "de_en", "en_fr", "fr_en")
    ),
]
NEW_LANGUAGE = [
    Measure("new_chrf", "chrF in the new language", ".1f"),
    Measure("old_bleu_before", "English-German BLEU before", ".1f"),
    Measure("old_bleu_after", "After", ".1f"),
]
PUBLISHED_SHAPES = [
    Measure("logit_error", "Largest relative error of the logits", ".0e"),
    Measure("weights_mb", "Weights, MB"),
    PEAK_MB,
]
MARIAN = [
    Measure("lines", "Inputs"),
    Measure("same", "Greedy outputs that equal the peer's"),
    Measure("bleu", "BLEU", ".1f"),
    Measure("peer_bleu", "The peer's BLEU", ".1f"),
    Measure("score_error", "Largest relative error of a log-probability", ".1e"),
]
IMPORTS = [
    Measure("lines", "Inputs"),
    Measure("same", "Outputs that equal transformers'"),
    Measure("logit_error", "Largest relative error of the logits", ".1e"),
]
FINE_TUNING = [
    Measure("new_bleu", "BLEU, new test segments", ".1f", bold=True),
    Measure("dev_bleu", "BLEU, new dev segments", ".1f"),
    Measure("news_bleu", "BLEU, newstest2014", ".1f"),
    TOKENS,
    Measure("speedup", "Dragoman's speed over this one's", ".1f", bold=True),
    Measure("tokens", "Target tokens in all"),
    Measure("train_seconds", "Seconds in training steps"),
    Measure("seconds", "Seconds in all"),
    PEAK_MB,
]
LARGE_MODEL = [PEAK_MB, TOKENS, Measure("model_mb", "Model, MB"), Measure("checkpoint_mb", "Checkpoint, MB")]
MODEL_FILE = [
    Measure("megabytes", "Size, MB", ".1f", bold=True),
    Measure("one_line_seconds", "Seconds for one line", ".2f"),
    Measure("one_line_mb", "Peak MB for one line", bold=True),
    Measure("test_bleu", "BLEU", ".2f"),
    Measure("same", "% of outputs as from the folder in int8", ".1f"),
    Measure("export_seconds", "Seconds to export", ".1f"),
    Measure("export_mb", "Peak MB to export"),
]
EXPORTS = [
    Measure("lines", "Inputs"),
    Measure("ctranslate2", "CTranslate2"),
    Measure("huggingface", "Hugging Face"),
    Measure("argos", "Argos"),
]
G2P = [Measure("words_wrong", "% of words wrong", ".1f"), Measure("phones_wrong", "Phone error rate, %", ".1f")]
BABI = [Measure("accuracy", "% of answers right", ".1f")]
XQUAD = [
    Measure("exact_match", "Exact match, %", ".1f"),
    Measure("f1", "F1", ".1f"),
    Measure("f1_margin", "Its 95% margin", ".1f"),
]
SPEECH = [
    Measure("recordings_right", "% of recordings right", ".1f"),
    Measure("strings_wer", "Word error rate on strings of 3 to 7, %", ".1f"),
]
WHISPER = [
    Measure("seconds", "Seconds", ".1f"),
    Measure("peer_seconds", "faster-whisper's", ".1f"),
    Measure("speedup", "Times as fast", ".1f", bold=True),
    Measure("wer", "Word error, %", ".1f"),
    Measure("peer_wer", "faster-whisper's", ".1f"),
    Measure("gap", "The difference"),
    Measure("settings", "Its fastest way"),
]
WHISPER_TUNING = [
    Measure("prompts_wer", "Word error on the prompts, %", ".1f", bold=True),
    Measure("long_wer", "As one recording", ".1f"),
    Measure("librivox_wer", "LibriVox", ".1f"),
    Measure("invented", "Sounds that give text"),
    PEAK_MB,
]

MEMORY_QUALITY = [
    Measure("approved", "% of approved translations returned", ".0f"),
    Measure("all_bleu", "BLEU, all", ".1f"),
    Measure("new_bleu", "New", ".1f", bold=True),
    Measure("high_bleu", "75 to 99%", ".1f"),
    Measure("middle_bleu", "50 to 74%", ".1f"),
    Measure("low_bleu", "Under 50%", ".1f"),
    Measure("replay_all_bleu", "Replayed, all", ".1f"),
    Measure("replay_new_bleu", "Replayed, new", ".1f"),
]
MEMORY_TIME = [
    Measure("seconds", "Seconds", ".1f"),
    Measure("store_times", "Times as long with a store", ".2f", bold=True),
    Measure("tmx_times", "With the TMX file itself", ".2f"),
]
STALE = [
    Measure("stale_word", "Another word", ".1f"),
    Measure("stale_number", "Another number", ".1f"),
    Measure("stale_negation", "*not* taken out", ".1f"),
    Measure("stale_affirmation", "*not* put in", ".1f"),
]
STORE = [
    Measure("open_seconds", "Opening and the first look-up, seconds", ".2f", bold=True),
    Measure("look_up_ms", "A sentence's look-up, median ms", ".1f", bold=True),
    Measure("look_up_p99_ms", "99th percentile", ".1f"),
    Measure("look_up_max_ms", "The slowest", ".1f"),
    Measure("correction_ms", "A correction, median ms", ".1f", bold=True),
    Measure("correction_p99_ms", "99th percentile", ".1f"),
    Measure("correction_max_ms", "The slowest", ".1f"),
    PEAK_MB,
    Measure("recall", "% of best matches found, against a full scan", ".0f"),
    Measure("add_seconds", "`memory add`, seconds"),
    Measure("add_peak_mb", "Its peak memory, MB"),
    Measure("file_mb", "The file, MB"),
]
REVIEW = [
    Measure("segments", "Segments"),
    *(
        Measure(f"chrf_{n}", label, ".1f")
        for n, label in enumerate(["chrF, first fifth", "2nd", "3rd", "4th", "5th"], 1)
    ),
    Measure("worst_found", "% of the worst tenth in the first fifth", ".0f"),
]

BLOCKS = {
    "five-minutes": Block(("multi30k", "raw", "chinese"), [Table("`--minutes 5`", QUALITY)]),
    "record": Block(("record",), [Table("`--minutes 30`", QUALITY)]),
    "budgets": Block(("budgets",), [Table("Multi30k `tok`", [STEPS, MINUTES, DEV_BLEU])]),
    "europarl": Block(
        ("europarl-short", "europarl", "europarl-hour", "europarl-eole"),
        [Table("Europarl to news", REAL_CORPUS, cases_across=True)],
    ),
    "recipe": Block(("recipe",), [Table("Europarl, `--minutes 1`", [DEV_BLEU, DEV_CHRF, NAMES_COPIED])]),
    "help": Block(("help",), [Table("LibreOffice's help, `--minutes 5`", REAL_CORPUS, cases_across=True)]),
    "cleaning": Block(("cleaning",), [Table("Pairs dropped", DROPPED), Table("Spoilt on purpose, %", SPOILT)]),
    "cleaning-gain": Block(
        ("cleaning-gain",),
        [
            Table(
                "Europarl, `--minutes 3`",
                [Measure("pairs", "Pairs used"), DEV_BLEU, DEV_CHRF],
            )
        ],
    ),
    "little-text": Block(("wixarika", "monolingual"), [Table("Corpus", QUALITY)]),
    "speed": Block(("speed",), [Table("At equal shape", THROUGHPUT)]),
    "speed-avx2": Block(("speed-avx2",), [Table("Both held to AVX2", THROUGHPUT)]),
    "eole": Block(("eole",), [Table("To Eole's dev BLEU", TIME_TO_BLEU)]),
    "busy": Block(("busy",), [Table("Beside one busy process", BUSY)]),
    "profile": Block(("profile",), [Table("Work", PROFILE, cases_across=True)]),
    "large": Block(("scale", "large"), [Table("Corpus", START)]),
    "wmt14": Block(("wmt14",), [Table("The WMT14 recipe", [TOKENS, Measure("peak_gb", "Peak memory, GB", ".1f")])]),
    "engine": Block(
        ("engine",),
        [
            Table("From text to text", INFERENCE, cases_across=True),
            Table("A whole command", COMMANDS),
            Table("A long file, Multi30k, greedy", LONG_FILES),
        ],
    ),
    "firefox": Block(("firefox",), [Table("Firefox's tiny shape, greedy", FIREFOX)]),
    "server": Block(("server",), [Table("Server", SERVING), Table("Under load", SOAK, cases_across=True)]),
    "text": Block(("text",), [Table("Multi30k `raw`, dev", REAL_TEXT, cases_across=True)]),
    "memory": Block(
        ("memory",),
        [Table("Test pages", MEMORY_QUALITY), Table("`translate`", MEMORY_TIME), Table("% still as before", STALE)],
    ),
    "store": Block(("store",), [Table("A store", STORE, cases_across=True)]),
    "review": Block(("review",), [Table("The report's order", REVIEW)]),
    "terminology": Block(("terminology",), [Table("t5-small, IATE terms", TERMINOLOGY, cases_across=True)]),
    "checks": Block(("checks",), [Table("English to German", CHECKS, cases_across=True)]),
    "imports": Block(("imports",), [Table("Imported, in float32", IMPORTS)]),
    "tuning": Block(
        ("tuning", "tuning-trainer", "tuning-peft"), [Table("t5-small, five minutes", FINE_TUNING, cases_across=True)]
    ),
    "tuning-memory": Block(("tuning-memory",), [Table("Fine-tuning a large model", LARGE_MODEL)]),
    "marian": Block(("marian",), [Table("Imported, in float32", MARIAN)]),
    "multilingual": Block(
        ("multilingual",), [Table("Imported, in float32", MULTILINGUAL), Table("Adding a language", NEW_LANGUAGE)]
    ),
    "multilingual-shapes": Block(("multilingual-shapes",), [Table("Importing a published shape", PUBLISHED_SHAPES)]),
    "export": Block(("export",), [Table("Greedy outputs that stay the same, in float32", EXPORTS)]),
    "file": Block(("file",), [Table("t5-small", MODEL_FILE, cases_across=True)]),
    "xquad": Block(("xquad",), [Table("Reading comprehension", XQUAD)]),
    "whisper": Block(("whisper",), [Table("In int8", WHISPER)]),
    "whisper-tuning": Block(("whisper-tuning",), [Table("whisper-tiny, beam 5", WHISPER_TUNING)]),
    "tasks": Block(
        ("g2p", "babi", "scitldr", "speech"),
        [
            Table("Spelling to sounds", G2P),
            Table("Reading comprehension", BABI),
            Table("Summarisation", ROUGE),
            Table("Speech recognition", SPEECH),
        ],
    ),
}
