"""Reading options that are for one of several files."""

import pytest

from gpuscreen.declare import Input
from gpuscreen.errors import InputError
from gpuscreen.io.per_file import Prefixes, for_file

TWO = [Input("a", ""), Input("b", "")]


@pytest.mark.parametrize(
    ("files", "texts", "expected"),
    [
        (["x.tsv", "t.csv"], ["age"], [["age"], ["age"]]),
        (["x.tsv", "t.csv"], ["t.csv:age", "id", "t.csv:sex"], [["id"], ["age", "sex"]]),
        (["x.tsv", "t.csv"], ["b:age"], [[], ["age"]]),
        (["x.tsv", "t.csv"], ["id", "b:"], [["id"], []]),
        (["x.tsv", "t.csv"], ["datafile:QC:area"], [["datafile:QC:area"]] * 2),
        (["x.tsv", "t.csv"], ["a:b:c"], [["b:c"], []]),
        (["x.tsv"], ["b:c"], [["b:c"]]),
        (["in/x.tsv", "in/t.csv"], ["x.tsv:1", "in/t.csv:2"], [["1"], ["2"]]),
        (["one/x.tsv", "two/x.tsv"], ["x.tsv:1"], [["1"], ["1"]]),
        (["x.tsv", "two/x.tsv"], ["x.tsv:1"], [["1"], []]),
        (["run", "run:2"], ["run:2:1", "run:3"], [["3"], ["1"]]),
        (["", ""], [":1"], [[":1"], [":1"]]),
    ],
)
def test_a_prefix_names_a_file(files, texts, expected):
    given = [Prefixes(files, TWO).parse("option", text) for text in texts]
    assert [[value for _, value in for_file(given, k)] for k in range(len(files))] == expected


def test_a_prefix_replaces_only_its_own_option():
    prefixes = Prefixes(["x", "y"])
    given = [prefixes.parse("layer", "raw"), prefixes.parse("sheet", "y:2")]
    assert for_file(given, 1) == [("layer", "raw"), ("sheet", "2")]


def test_an_unknown_prefix_lists_the_known():
    with pytest.raises(InputError, match=r"'z' is none of the files.*'x'.*'b'"):
        Prefixes(["x", "y"], TWO).positions("z")
