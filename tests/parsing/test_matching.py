import pytest

from gpuscreen.parsing.names import matched


@pytest.mark.parametrize(
    ("names", "others", "positions", "loose"),
    [
        (["b", "a"], ["a", "b", "c", "a"], [1, 0], False),
        ([2, 1], ["1", "2"], [1, 0], False),
        (["a", "z"], ["a", "b"], [0, -1], False),
        (["01-A", "b 2", "c"], ["c", "X01.A", "b.2"], [1, 2, 0], True),
        (["run/S1.sorted.bam", "s2.CEL.gz"], ["s2", "s1"], [1, 0], True),
        (["CD4+", "CD4-"], ["CD4.", "CD4..1"], [-1, -1], False),
        (["a.1"], ["a-1", "a_1"], [-1], False),
        (["a", "A"], ["a"], [0, -1], False),
        (["+"], ["-"], [-1], False),
    ],
)
def test_names_match_loosely_only_where_that_is_unambiguous(names, others, positions, loose):
    assert matched(names, others) == (positions, loose)
