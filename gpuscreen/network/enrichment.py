"""Test any list of genes against gene sets."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.declare import About, check_keywords, with_options
from gpuscreen.engine.scan import Progress
from gpuscreen.errors import InputError, counted, percent, quoted, some_of
from gpuscreen.matrix import Matrix, as_matrix, is_anndata
from gpuscreen.network.gene_sets import as_gene_sets, as_names, keys_of
from gpuscreen.network.options import EnrichmentOptions
from gpuscreen.network.overlaps import Background
from gpuscreen.network.result import NO_MODULE, ModulesResult, SetTest, table_of
from gpuscreen.results import Notes, Result, Run, Stopwatch

SETS_DESCRIBED = 8
MOST_OF_BACKGROUND = 0.5


@dataclass(frozen=True, kw_only=True)
class _OfList:
    list: Annotated[str, About("The name of the list of genes.")]


@dataclass(frozen=True, kw_only=True)
class ListSetTest(SetTest, _OfList):
    pass


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EnrichmentResult(Result):
    """The gene sets that are over-represented in some lists of genes."""

    tag = "network.enrichment"

    sizes: Annotated[dict[str, int], About("The distinct genes of each list.")]
    background: Annotated[int, About("The distinct genes that the lists were drawn from.")]
    sets: Annotated[int, About("The gene sets tested.")]
    fdr: Annotated[float, About("The false discovery rate at which a set counts as enriched.")]
    enrichment: Annotated[
        pd.DataFrame,
        About("Lists and sets with p_unadjusted up to 0.05, or up to fdr.", row=ListSetTest),
    ]
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    def summary(self) -> str:
        found, several = (
            self.enrichment[self.enrichment["p_value"] <= self.fdr],
            len(self.sizes) > 1,
        )
        count = found["gene_set"].nunique()
        where = (
            f"{len(self.sizes):,} lists"
            if several
            else counted(sum(self.sizes.values()), "gene", "genes")
        )
        lines = [
            f"{count:,} of {self.sets:,} gene sets {'is' if count == 1 else 'are'} enriched in "
            f"{where}, against a background of {self.background:,} genes, at a false discovery "
            f"rate of {percent(self.fdr)}."
        ]
        for row in found.head(SETS_DESCRIBED).to_dict("records"):
            name = f"{row['gene_set']} in {row['list']}" if several else row["gene_set"]
            lines.append(
                f"  {name}: {row['overlap']:,} genes, {row['fold']:.1f} times chance "
                f"(adjusted p = {row['p_value']:.2g})."
            )
        return "\n".join(lines)


class _Lists(NamedTuple):
    names: np.ndarray
    """Of the variables of the background."""
    symbols: np.ndarray | None
    members: dict[str, np.ndarray]
    """The positions of each list's variables among those."""
    notes: list[str]


@with_options(EnrichmentOptions)
def enrichment(
    genes: Any,
    gene_sets: Any,
    *,
    background: Any = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> EnrichmentResult:
    """Find the gene sets that are over-represented in a list of genes, by the hypergeometric test.

    Parameters
    ----------
    genes : a list of names or symbols, a dict of such lists, a result, or a table
        A screen gives its discoveries, a mixture call its hits, and `modules` each module. A table
        has the column `variable`, and may mark its lists in `module` or `selected`.
    gene_sets : the path of a GMT file, or a dict of each set's genes
    background : the matrix that was screened, or a list of all its genes
        Needed for a list and for a screen. For a mixture result it can supply symbols.
    progress
        Not used, since the test is quick.

    Examples
    --------
    >>> everything = [f"G{k}" for k in range(1000)]
    >>> sets = {"first": everything[:30], "last": everything[-30:]}
    >>> found = enrichment(everything[20:50], sets, background=everything).enrichment
    >>> found[["gene_set", "overlap"]].to_numpy().tolist()
    [['first', 10]]
    """
    chosen, timed = EnrichmentOptions(**check_keywords(EnrichmentOptions, options)), Stopwatch()
    with timed("enrichment"):
        sets, lists = as_gene_sets(gene_sets), _lists(genes, background)
        screened = Background.of(sets, lists.symbols, lists.names)
        members = list(lists.members.values())
        numbers = np.repeat(np.arange(len(members)), [*map(len, members)])
        variables = np.concatenate([np.empty(0, int), *members])
        table, step = screened.test(numbers, variables, len(members), chosen.fdr)
        table["list"] = np.array(list(lists.members), object)[table["list"]]
    sizes = {
        name: len(np.setdiff1d(screened.gene_of[at], -1)) for name, at in lists.members.items()
    }
    notes = [*lists.notes, *filter(None, [step.note])]
    if max(sizes.values(), default=0) > MOST_OF_BACKGROUND * len(screened.names):
        notes.append(
            "A list holds over half of the background, so no set can stand out by much. Test a "
            "shorter list, or find modules and test those."
        )
    return EnrichmentResult(
        sizes=sizes,
        background=len(screened.names),
        sets=len(screened.set_names),
        fdr=chosen.fdr,
        enrichment=table_of(ListSetTest, table),
        notes=notes,
        run=sets.named_in(Run(seconds=timed.seconds, options=asdict(chosen), steps=[step])),
    )


def _lists(genes: Any, background: Any) -> _Lists:
    if isinstance(genes, ModulesResult):
        table, numbers = genes.genes, genes.genes["module"].to_numpy()
        members = {f"module {k}": np.flatnonzero(numbers == k) for k in genes.modules["module"]}
        return _of_table(table["variable"], table.get("symbol"), members, background)
    if isinstance(genes, Result) and hasattr(genes, "selected"):
        table = genes.tables["cases"]
        tested = table["z"].notna().to_numpy() if "z" in table else np.ones(len(table), bool)
        hits, table = np.isin(np.flatnonzero(tested), genes.selected), table[tested]
        return _of_table(
            table["id"], table.get("symbol"), {"hits": np.flatnonzero(hits)}, background
        )
    if isinstance(genes, pd.DataFrame) and (marked := _members(genes)) is not None:
        in_no_list = len(genes) > sum(map(len, marked.values()))
        if in_no_list or {"selected", "membership"} & set(genes):
            return _of_table(genes["variable"], genes.get("symbol"), marked, background)
        genes = {name: genes["variable"].iloc[rows] for name, rows in marked.items()}
    if isinstance(genes, Result) and "discoveries" not in genes.tables:
        raise InputError(
            f"A {type(genes).__name__} selects no genes. Give a list of genes, or the result of a "
            "screen, of modules or of mixture.discover."
        )
    if background is None:
        raise InputError(
            "Give background: the matrix that was screened, or a list of all the genes that could "
            "have been found. Against the whole genome, whatever the tissue expresses is enriched."
        )
    names, symbols = _names_and_symbols(background)
    if isinstance(genes, Result):
        return _of_screen(genes, names, symbols)
    if isinstance(genes, pd.DataFrame):
        left_out = genes["reason"] != "" if "reason" in genes else np.zeros(len(genes), bool)
        kept = ~pd.Index(names).isin(genes["variable"][left_out].map(str))
        names, symbols = names[kept], None if symbols is None else symbols[kept]
        genes = genes["variable"][~left_out]
    given = genes if isinstance(genes, Mapping) else {"genes": genes}
    return _of_names({str(name): each for name, each in given.items()}, names, symbols)


def _members(table: pd.DataFrame) -> dict[str, np.ndarray] | None:
    """The rows of each list that a table marks, if it marks any."""
    if "variable" not in table:
        raise InputError("A table of genes needs the column 'variable'. Or give a list of names.")
    if "selected" in table:
        marks = table["selected"].map(str).str.lower()  # A file has them as text.
        if not (known := marks.isin(["true", "false"])).all():
            raise InputError(
                f"selected must be true or false, not {quoted(marks[~known].iloc[0])}."
            )
        return {"hits": np.flatnonzero(marks == "true")}
    if "module" not in table:
        return None
    return {
        label if isinstance(label, str) else f"module {label:g}": np.asarray(rows)
        for label, rows in table.groupby("module").indices.items()
        if str(label) not in NO_MODULE
    }


def _names_and_symbols(background: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if not (isinstance(background, Matrix | pd.DataFrame) or is_anndata(background)):
        return np.array(as_names(background, "background"), object), None
    matrix = as_matrix(background)
    names = np.array([*map(str, matrix.variables or range(matrix.p))], object)
    return names, np.array(matrix.symbols, object) if matrix.symbols else None


def _of_table(
    names: pd.Series, symbols: pd.Series | None, members: dict[str, np.ndarray], background: Any
) -> _Lists:
    """A result that lists all that it tested is its own background."""
    if background is not None:
        known, their_symbols = _names_and_symbols(background)
        if their_symbols is None:
            raise InputError(
                "This result lists the genes that were tested, which are the background. Leave "
                "background out, or give a matrix with symbols for them."
            )
        symbols = names.map(str).map(dict(zip(known, their_symbols, strict=True)))
    spelled = None if symbols is None else symbols.fillna("").to_numpy(object)
    return _Lists(names.to_numpy(object), spelled, members, [])


def _of_screen(result: Any, names: np.ndarray, symbols: np.ndarray | None) -> _Lists:
    """The discoveries, among the variables that the screen did not leave out."""
    found, dropped, sizes = result.discoveries, result.dropped, np.ravel(result.p_input)

    def of_sides(table: pd.DataFrame, sides: list[str]) -> pd.DataFrame:
        return table[table["side"].isin(sides)] if len(sizes) > 1 else table

    def is_background(side: str, size: int) -> bool:
        ours = of_sides(found, [side])
        named = [*map(str, ours["variable"])]
        return size == len(names) and names[ours["index"].to_numpy(int)].tolist() == named

    if sides := [
        side for side, size in zip("ab", sizes, strict=False) if is_background(side, size)
    ]:
        kept = np.setdiff1d(np.arange(len(names)), of_sides(dropped, sides)["index"])
        members = {"discoveries": np.flatnonzero(np.isin(kept, of_sides(found, sides)["index"]))}
        return _Lists(names[kept], None if symbols is None else symbols[kept], members, [])
    # Treatments may have been matched by name, which changes the indices.
    kept = np.flatnonzero(~pd.Index(names).isin(dropped["variable"].map(str)))
    return _of_names(
        {"discoveries": found["variable"]}, names[kept], None if symbols is None else symbols[kept]
    )


def _of_names(given: dict[str, Any], names: np.ndarray, symbols: np.ndarray | None) -> _Lists:
    lists = _Lists(names, symbols, {}, [])
    keys = [keys_of(each) for each in (names, symbols) if each is not None]
    for name, genes in given.items():
        genes = list(filter(None, as_names(genes, "genes")))
        wanted = keys_of(genes)
        lists.members[name] = np.flatnonzero(np.any([each.isin(wanted) for each in keys], axis=0))
        known = np.any([wanted.isin(each) for each in keys], axis=0)
        absent = [gene for gene, is_known in zip(genes, known, strict=True) if not is_known]
        if len(absent) > len(genes) / 2:
            raise InputError(
                f"{len(absent):,} of the {len(genes):,} in {quoted(name)} are not in the "
                f"background. They are like {some_of(absent[:3])}, and it has names like "
                f"{some_of(names[:3].tolist())}. Give the background that they were drawn from."
            )
        if absent:
            lists.notes.append(
                f"Left out of {quoted(name)}, as they are not in the background: {some_of(absent)}."
            )
    return lists
