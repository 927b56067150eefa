"""Put a result into an AnnData, where Scanpy and its relatives keep theirs."""

import json
import warnings
from typing import Any, Literal

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, some_of
from gpuscreen.results import Result


def add_to_anndata(
    result: Result, data: Any, *, key: str = "gpuscreen", side: Literal["a", "b"] | None = None
) -> None:
    """Add `result` to `data` in place, replacing an earlier result under the same key.

    `var` gets the columns of the discoveries, genes or cases, each named ``KEY_COLUMN``;
    ``varp[KEY]`` the edges within one matrix, as a sparse matrix of r or of its change;
    ``obsm[KEY]`` the eigengenes of modules; and ``uns[KEY]`` the summary.

    Parameters
    ----------
    result
        The result of a screen, of `modules` or of a mixture call.
    data
        An AnnData that has all the variables of the result, in any order.
    key
        The name to keep the result under.
    side
        Which matrix of a cross screen `data` is.

    Examples
    --------
    >>> import anndata, numpy as np, gpuscreen as gs
    >>> data = anndata.AnnData(np.array([[1.0, 2], [2, 1], [3, 5]]))
    >>> gs.io.add_to_anndata(gs.auto(data, rho=0.5), data)
    >>> data.var["gpuscreen_discovered"].tolist()
    [True, True]
    """
    tables, rows = result.tables, result.variable_table
    if rows is None:
        raise InputError("This result says nothing about single variables. Write it as tables.")
    is_screen = "cases" not in tables  # A mixture's cases may carry columns of any name.
    if side not in (("a", "b") if is_screen and "side" in rows else (None,)):
        raise InputError("Give side='a' or side='b' for a cross screen, and for no other result.")
    rows = rows[rows["side"] == side] if side else rows
    label = "variable" if is_screen else "id"
    inputs = np.broadcast_to(getattr(result, "p_input", len(rows)), 2)[int(side == "b")]
    at = _positions(rows[label], rows["index"], inputs, data.var_names)

    found = rows.drop(columns=[label, "index", "side"], errors="ignore").set_axis(at)
    columns = {name: _var_column(column, data.n_vars) for name, column in found.items()}
    if "discoveries" in tables:
        columns["discovered"] = np.isin(np.arange(data.n_vars), at)
    edges = None if side else _edges(result, inputs, data)
    eigengenes = _eigengenes(tables["eigengenes"], data) if "eigengenes" in tables else None

    earlier = data.uns.get(key, {})
    stale = list(earlier.get("columns", [])) if isinstance(earlier, dict) else []
    named = {f"{key}_{name}".replace("/", "_"): column for name, column in columns.items()}
    data.var = data.var.drop(columns=stale, errors="ignore").assign(**named)
    data.varp.pop(key, None)
    if edges is not None:
        data.varp[key] = edges
    data.obsm.pop(key, None)
    if eigengenes is not None:
        data.obsm[key] = eigengenes
    fields = {k: v for k, v in result.to_dict(dict.fromkeys(tables, 0)).items() if k not in tables}
    data.uns[key] = {k: v for k, v in fields.items() if isinstance(v, str | int | float)} | {
        "summary": repr(result),
        "columns": list(named),
        "json": json.dumps(fields),  # .h5ad cannot hold every nested value
    }


def _positions(names: pd.Series, indices: pd.Series, inputs: int, known: pd.Index) -> np.ndarray:
    """The variables' positions in `known`: the same as in the input, or else found by name."""
    at, labels = indices.to_numpy(np.intp), names.to_numpy(object)
    if len(known) == inputs:
        unnamed = (labels.astype(str) == at.astype(str)).all() and not names.isin(known).all()
        if unnamed or (known.to_numpy()[at] == labels).all():
            return at
    if not known.is_unique or len(set(labels)) < len(set(at)):
        raise InputError(
            "Variable names repeat, so they cannot be matched. Give the AnnData that was screened."
        )
    at = known.get_indexer(pd.Index(labels))
    if (at < 0).any():
        raise InputError(
            f"The AnnData has no variable {some_of(labels[at < 0].tolist())}. "
            "Give the one that was screened."
        )
    return at


def _eigengenes(table: pd.DataFrame, data: Any) -> pd.DataFrame:
    """In the order of the AnnData's samples, and missing for those that were not analysed."""
    names, values = pd.Index(table["sample"].map(str)), table.drop(columns="sample")
    unnamed = table["sample"].dtype.kind == "i" and len(table) == data.n_obs
    if unnamed or names.equals(data.obs_names):
        return values.set_axis(data.obs_names)
    if not (names.is_unique and names.isin(data.obs_names).any()):
        raise InputError(
            f"The samples of the eigengenes, such as {some_of(names[:3].tolist())}, cannot be "
            "matched to the AnnData's by name. Give the one that the modules were found in."
        )
    return values.set_axis(names).reindex(data.obs_names)


def _var_column(column: pd.Series, size: int) -> Any:
    """One value a variable, in a type that .h5ad can hold."""
    if column.dtype.kind == "f":
        return column.reindex(range(size)).to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind in "biu":
        return column.convert_dtypes().reindex(range(size)).array
    text = column.astype(object).map(str, na_action="ignore")
    return pd.Categorical(text.reindex(range(size)), pd.Index(text.dropna().unique(), dtype=object))


def _edges(result: Result, inputs: int, data: Any) -> Any:
    from scipy import sparse

    edges = result.tables.get("edges")
    if edges is None:
        return None
    if getattr(result, "edges_truncated", False):
        if len(edges):
            warnings.warn(
                "The result holds only its strongest edges, so none were put in varp. "
                "Screen with max_edges=None to keep them all.",
                stacklevel=3,
            )
        return None
    names, indices = (
        pd.concat([edges["source" + suffix], edges["target" + suffix]]) for suffix in ("", "_index")
    )
    at = _positions(names, indices, inputs, data.var_names)
    weights = edges["difference" if "difference" in edges else "r"]
    both_ways = np.tile(weights.to_numpy(), 2), (at, np.roll(at, len(edges)))
    return sparse.csr_matrix(both_ways, (data.n_vars, data.n_vars))
