import random

from benchmarks.copying import copy_accuracy, known_words, names


def test_a_name_is_what_the_reference_copies_too():
    source = "A team of Obama's left London in 2014 with an iPad, a table and max_rows."
    reference = "A Londres, l'équipe d'Obama est partie en 2014 avec un iPad, une table et max_rows."
    assert sorted(names(source, reference)) == ["2014", "Obama", "iPad", "max_rows"]


def test_a_name_counts_whole_in_its_own_line_and_no_more_often_than_it_is_wanted():
    sources = references = ["Ada, Ada and Bo", "Cyd 12"]
    figures = copy_accuracy(sources, ["Ada Bo Bo Cyd", "Cyde 12"], references, known_words(["(ADA) 12."]))
    assert figures == {"names": 5, "names_copied": 60, "unseen": 2, "unseen_copied": 50}


def test_the_reference_copies_all_and_an_empty_output_none():
    draw, words = random.Random(0), ["Ada", "Bo", "7", "x_y", "the", "A", ","]
    sources, references = ([" ".join(draw.choices(words, k=6)) for _ in range(50)] for _ in range(2))
    for outputs, share in ((references, 100), ([""] * 50, 0)):
        figures = copy_accuracy(sources, outputs, references, known_words(words))
        assert (figures["names_copied"], figures["unseen_copied"]) == (share, None)
