from dataclasses import replace

import pytest

from benchmarks import page, plot
from benchmarks.__main__ import PARTS
from benchmarks.results import read_published
from benchmarks.tables import BLOCKS


@pytest.fixture
def results():
    return read_published()


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_the_page_is_what_the_results_generate(path, results):
    text = path.read_text(encoding="utf-8")
    assert "<!-- generated: " in text
    assert page.regenerate(text, results) == text, "Run `python -m benchmarks.page`."


def test_every_part_has_its_place_on_the_page():
    assert sorted(part for block in BLOCKS.values() for part in block.parts) == sorted(PARTS)
    text = page.PAGES[0].read_text(encoding="utf-8")
    assert [name for name in BLOCKS if f"<!-- generated: {name} -->" not in text] == []


def test_every_published_number_is_in_a_table(results):
    shown = {
        part: {m.key for t in block.tables for m in t.measures} for block in BLOCKS.values() for part in block.parts
    }
    for part, result in results.items():
        keys = {
            key for figures in result.cases.values() for key, value in figures.items() if not isinstance(value, str)
        }
        assert keys <= shown[part], part


def test_a_table_and_the_headlines_never_mix_machines(results):
    here = results["multi30k"]
    results = {part: replace(here, cases=result.cases) for part, result in results.items()}
    assert page.render_block("five-minutes", results).count("|---|") == 1
    assert "CTranslate2" in page.render_headlines("en", results)
    results |= {part: replace(results[part], cpu="Another CPU") for part in ("chinese", "engine")}
    assert page.render_block("five-minutes", results).count("|---|") == 2
    first, second = page.render_headlines("en", results).split("Another CPU")
    assert ("CTranslate2" in first, "CTranslate2" in second, "Eole" in second) == (False, True, False)


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_a_new_figure_reaches_the_page(path, results):
    [figures] = results["multi30k"].cases.values()
    figures["test_bleu"] = 99.94
    assert "99.9" in page.regenerate(path.read_text(encoding="utf-8"), results)


def test_a_headline_names_avx_512_only_if_that_ran(results):
    results["speed"].kernels = "avx512-bf16"
    assert "AVX-512" in page.render_headlines("en", results)
    results["speed"].kernels = "avx2"
    assert "AVX-512" not in page.render_headlines("en", results)


def test_a_part_without_a_result_has_no_headline_and_no_panel(results):
    results = {part: result for part, result in results.items() if not part.startswith("europarl")}
    assert "Europarl" not in page.render_headlines("en", results)
    assert page.render_block("europarl", results).startswith("No result is published.")
    assert plot.curves(plot.PANELS[0], results) is None


def test_a_panel_joins_the_parts_of_the_cpu_that_has_most(results):
    def measured(name, minutes, cpu, date):
        cases = {name: {"minutes": minutes, "test_bleu": minutes / 2}}
        return replace(results["multi30k"], cpu=cpu, date=date, cases=cases)

    parts = {
        "europarl-short": measured("Dragoman, 2", 2, "Other", "2020-01-04"),
        "europarl": measured("Dragoman, 15", 15, "Usual", "2020-01-03"),
        "europarl-hour": measured("Dragoman, 60", 60, "Usual", "2020-01-02"),
        "europarl-eole": measured("Eole", 5, "Usual", "2020-01-02"),
    }
    assert plot.curves(plot.PANELS[0], parts) == ("Usual", {"Dragoman": [(15, 7.5), (60, 30)], "Eole": [(5, 2.5)]})
