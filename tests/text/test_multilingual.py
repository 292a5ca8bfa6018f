"""What users type finds a multilingual model's language, whatever the model calls it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman import DragomanError
from dragoman.text.multilingual import Multilingual

NLLB = "ace_Arab ace_Latn aka_Latn arb_Arab deu_Latn eng_Latn kor_Hang nob_Latn nno_Latn pes_Arab por_Latn prs_Arab "
NLLB += "sat_Beng srp_Cyrl tgl_Latn twi_Latn zho_Hans zho_Hant"
M2M100 = "__de__ __en__ __no__ __ns__ __pt__ __tl__ __zh__"
MBART = "ar_AR de_DE en_XX pt_XX zh_CN"


def of(pieces):
    return Multilingual.of_pieces({piece: token for token, piece in enumerate(pieces.split(), 3)})


@pytest.mark.parametrize(
    ("pieces", "typed", "piece", "label"),
    [
        *((NLLB, typed, "deu_Latn", "de") for typed in ("de", "DE ", "deu", "deu_Latn", "deu-latn", "German")),
        (NLLB, "pt-BR", "por_Latn", "pt-BR"),
        (NLLB, "zh", "zho_Hans", "zh-Hans"),
        (NLLB, "zh-TW", "zho_Hant", "zh-TW"),
        (NLLB, "no", "nob_Latn", "no"),
        (NLLB, "nn", "nno_Latn", "nn"),
        (NLLB, "ace", "ace_Latn", "ace-Latn"),
        (NLLB, "ko", "kor_Hang", "ko"),
        (NLLB, "fa", "pes_Arab", "fa"),
        (NLLB, "fa-AF", "prs_Arab", "fa-AF"),
        (NLLB, "tl", "tgl_Latn", "tl"),
        *((NLLB, typed, "sat_Beng", "sat") for typed in ("sat", "sat_Olck", "sat_Beng")),
        (NLLB, "tw", "twi_Latn", "tw"),
        (NLLB, "en_XX", "eng_Latn", "en"),
        (M2M100, "nb", "__no__", "nb"),
        (M2M100, "nso", "__ns__", "nso"),
        (M2M100, "deu_Latn", "__de__", "de"),
        (MBART, "ar_AR", "ar_AR", "ar"),
        (MBART, "zh-Hans", "zh_CN", "zh-Hans"),
    ],
)
def test_a_label_finds_its_language(pieces, typed, piece, label):
    languages = of(pieces)
    assert (languages.find(typed).piece, languages.label(typed)) == (piece, label)


@pytest.mark.parametrize(
    ("pieces", "typed", "nearest"),
    [(NLLB, "Germn", "de .German"), (NLLB, "sr-Latn", "sr .Serbian"), (MBART, "zh-Hant", "zh .Chinese")],
)
def test_another_script_will_not_do_and_the_nearest_are_named(pieces, typed, nearest):
    with pytest.raises(DragomanError, match=f"no language '{typed}'. The nearest (is|are) {nearest}"):
        of(pieces).find(typed)


@given(st.sampled_from([NLLB, M2M100, MBART]), st.text("adehnz_-HLXt \x1b", max_size=9) | st.text(max_size=5))
def test_any_label_is_refused_plainly_or_gives_one_that_finds_the_same_language(pieces, typed):
    languages = of(pieces)
    if found := languages.match(typed):
        assert languages.find(languages.label(typed)) == found
    else:
        with pytest.raises(DragomanError, match=r"^This model has no language [^\x1b]*$"):
            languages.find(typed)


def test_a_new_language_is_named_as_the_others_are():
    assert [of(pieces).piece_for("hch") for pieces in (NLLB, M2M100, MBART)] == ["hch_Latn", "__hch__", "hch_XX"]
    assert of(M2M100).piece_for("zh-Hant") == "__zh_Hant__"
