"""Generate the tables and the plot of docs/benchmarks.md, and the READMEs' headline figures, from results/.

`python -m benchmarks.page` rewrites what stands between each <!-- generated: NAME --> and <!-- end -->.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness import Figures
from benchmarks.plot import plot_budgets
from benchmarks.results import ROOT, Result, read_published
from benchmarks.tables import BLOCKS, Measure, Table

PAGES = (ROOT / "docs" / "benchmarks.md", ROOT / "README.md", ROOT / "README.zh.md")
PLOT = ROOT / "docs" / "images" / "budgets.png"

_GENERATED = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@dataclass(frozen=True)
class Headline:
    """A sentence about one case of a part, whose measures are the fields. `en` and `zh` are the two READMEs'."""

    part: str
    case: str
    en: str
    zh: str
    kernels: str = ""
    """How the name of the kernels' build must begin, if the sentence speaks of it."""


HEADLINES = (
    Headline(
        "multi30k",
        "Multi30k `tok`, English to German",
        "Five minutes of training on Multi30k, English to German, give **{test_bleu:.1f} BLEU** "
        "(test2016, lowercased and tokenised), "
        "in {peak_mb:,.0f} MB of memory.",
        "在 Multi30k 英译德语料上训练五分钟，可达 **{test_bleu:.1f} BLEU**（test2016，小写并已分词），"
        "占用内存 {peak_mb:,.0f} MB。",
    ),
    Headline(
        "europarl",
        "Dragoman, `--minutes 15`",
        "Fifteen minutes on Europarl's two million pairs give **{test_bleu:.1f} BLEU** on newstest2014, English to "
        "French, and {names_copied:.0f}% of its names reach the output.",
        "在 Europarl 的两百万句对上训练十五分钟，newstest2014 英译法可达 **{test_bleu:.1f} BLEU**，"
        "{names_copied:.0f}% 的专名保留在译文中。",
    ),
    Headline(
        "europarl-hour",
        "Dragoman, `--minutes 60`",
        "An hour on Europarl gives **{test_bleu:.1f} BLEU**.",
        "在 Europarl 上训练一小时，可达 **{test_bleu:.1f} BLEU**。",
    ),
    Headline(
        "speed-avx2",
        "Dragoman, full softmax",
        "At equal shape, a model trains **{speedup:.1f} times as fast as in [Eole](https://github.com/eole-nlp/eole)**"
        ", with AVX2 and a full softmax in both. Dragoman uses mixed precision, and Eole float32.",
        "模型结构相同、双方都用 AVX2 和完整 softmax 时，训练速度是 "
        "**[Eole](https://github.com/eole-nlp/eole) 的 {speedup:.1f} 倍**。Dragoman 用混合精度，Eole 用 float32。",
    ),
    Headline(
        "speed",
        "Dragoman, full softmax",
        "With AVX-512, training at equal shape is **{speedup:.1f} times as fast as in Eole**.",
        "使用 AVX-512 时，相同结构下的训练速度是 **Eole 的 {speedup:.1f} 倍**。",
        kernels="avx512",
    ),
    Headline(
        "engine",
        "Multi30k, beam 5",
        "With both in int8 and a beam of 5, a five-minute model translates **{speedup:.1f} times as fast as in "
        "CTranslate2** with a vocabulary map, and {unmapped_speedup:.1f} times without one. "
        "One sentence takes {ms:.1f} ms, against {peer_ms:.1f}.",
        "双方都用 int8、束宽为 5 时，五分钟模型的批量翻译速度是 **CTranslate2 的 {speedup:.1f} 倍**"
        "（CTranslate2 使用词表映射；不使用时为 {unmapped_speedup:.1f} 倍）；"
        "单句延迟为 {ms:.1f} 毫秒，CTranslate2 为 {peer_ms:.1f} 毫秒。",
    ),
    Headline(
        "engine",
        "t5-small, beam 4",
        "For t5-small with a beam of 4 it is {speedup:.1f} times, and {ms:.0f} ms against {peer_ms:.0f}.",
        "t5-small（束宽为 4）的批量翻译速度是 CTranslate2 的 {speedup:.1f} 倍；单句延迟为 {ms:.0f} 毫秒，"
        "CTranslate2 为 {peer_ms:.0f} 毫秒。",
    ),
)
_HEADLINE_OPENINGS = {"en": "On two cores of the {cpu}:", "zh": "以下数据测自 {cpu} 的两个核心："}


def publish() -> None:
    results = read_published()
    for path in PAGES:
        path.write_text(regenerate(path.read_text(encoding="utf-8"), results), encoding="utf-8")
    plot_budgets(results, PLOT)


def regenerate(text: str, results: dict[str, Result]) -> str:
    def replace(match: re.Match[str]) -> str:
        kind, _, language = match[2].partition("-")
        body = render_headlines(language, results) if kind == "headlines" else render_block(match[2], results)
        return f"{match[1]}\n{body}\n\n{match[3]}"

    return _GENERATED.sub(replace, text)


def render_headlines(language: str, results: dict[str, Result]) -> str:
    """A list for each CPU."""
    lists: dict[str, list[str]] = {}
    for headline in HEADLINES:
        if (result := results.get(headline.part)) and result.kernels.startswith(headline.kernels):
            lines = lists.setdefault(result.cpu, [_HEADLINE_OPENINGS[language].format(cpu=result.cpu), ""])
            lines.append("- " + getattr(headline, language).format(**result.cases[headline.case]))
    return "\n\n".join(map("\n".join, lists.values()))


def render_part(part: str, result: Result) -> str:
    [name] = (name for name, block in BLOCKS.items() if part in block.parts)
    return render_block(name, {part: result})


def render_block(name: str, results: dict[str, Result]) -> str:
    """A table is of one machine: parts share it only if they were measured together."""
    block, together = BLOCKS[name], {}
    for part in block.parts:
        if part in results:
            together.setdefault(_provenance(results[part]), []).append(part)
    if not together:
        return f"No result is published. {_command(block.parts)} measures this."
    paragraphs = []
    for provenance, parts in together.items():
        cases = {case: figures for part in parts for case, figures in results[part].cases.items()}
        paragraphs += filter(None, (_render_table(table, cases) for table in block.tables))
        paragraphs.append(f"{provenance} Command: {_command(parts, 'Eole' in results[parts[0]].versions)}.")
    return "\n\n".join(paragraphs)


def _provenance(result: Result) -> str:
    versions = "".join(f", {name} {version}" for name, version in result.versions.items())
    note = f" {result.note}" if result.note else ""
    return f"{result.cpu}, `{result.kernels}` kernels{versions}; commit {result.commit}, {result.date}.{note}"


def _command(parts: Sequence[str], needs_eole: bool = False) -> str:
    options = [*(["--eole EOLE"] if needs_eole else []), *(f"--only {part}" for part in parts)]
    return f"`python -m benchmarks DATA {' '.join(options)}`"


def _render_table(table: Table, cases: dict[str, Figures]) -> str:
    """A case or a measure with no figure is left out."""
    measures = [m for m in table.measures if any(figures.get(m.key) is not None for figures in cases.values())]
    if not measures:
        return ""
    rows = [[table.heading, *(measure.label for measure in measures)]]
    for case, figures in cases.items():
        if any(cells := [_render_cell(measure, figures.get(measure.key)) for measure in measures]):
            rows.append([case, *cells])
    header, *body = zip(*rows, strict=True) if table.cases_across else rows
    lines = ["| " + " | ".join(row) + " |" for row in (header, *body)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(header) - 1), *lines[1:]])


def _render_cell(measure: Measure, value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int) or (not measure.format and value >= 100):
        text = f"{value:,.0f}"
    else:
        text = format(value, measure.format or (".1f" if value >= 10 else ".2f"))
    return f"**{text}**" if measure.bold else text


if __name__ == "__main__":
    publish()
