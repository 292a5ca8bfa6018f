import pytest

from dragoman.text.wording import listed


@pytest.mark.parametrize(
    ("numbers", "wanted"),
    [
        ([7, 7], "line 7"),
        ([1, 2, 3], "lines 1, 2, 3"),
        ([1, 3, 4, 4, 5, 6, 9], "lines 1, 3 to 6, 9"),
        ([*range(10, 20), 30, 31, *range(40, 50)], "lines 10 to 19, 30, 31 and 10 more"),
    ],
)
def test_lines_are_listed_with_their_runs_and_the_rest_counted(numbers, wanted):
    assert listed(numbers, most=3) == wanted
