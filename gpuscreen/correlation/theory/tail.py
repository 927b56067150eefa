"""The exact null tail P0 = P(|r| > rho) of one sample correlation, and its inverse, in logs.

For n independent Gaussian samples P0 = I_x(a, 1/2), with x = 1 - rho^2 and a = (n - 2)/2.
Scalars are worked in the log odds, log(rho^2 / x), which keeps both rho and 1 - rho to full
precision where either would round away.
"""

import functools
import math
from typing import overload

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

# Past this value of a * odds, the far-tail series reaches double precision within its terms.
_FAR_TAIL = 50.0
_FAR_TAIL_TERMS = 20

_DEGREE = 5
_CELL_SHIFT = 47  # Keeps a float64's exponent and five bits more: 32 cells to an octave.
_FIRST_CELL = int(np.float64(1).view(np.int64)) >> _CELL_SHIFT
_CHUNK = 8192  # Temporaries of this length stay in cache.


@overload
def log_tail(rho: float, n: int) -> float: ...
@overload
def log_tail(rho: Floats, n: int) -> Floats: ...
def log_tail(rho: float | Floats, n: int) -> float | Floats:
    """The natural log of P0 at `rho` in [0, 1], for n >= 3 samples; -inf at 1.

    Arrays are read from a table built once for each n, and agree with scalars to 1e-12 of the log.
    """
    if isinstance(rho, np.ndarray):
        return _interpolated_log_tail(rho, n)
    rho = float(rho)
    if rho >= 1:
        return -math.inf
    if rho <= 0:
        return 0.0
    return _log_tail_at_odds(2 * math.log(rho) - math.log1p(-rho) - math.log1p(rho), n)


def rho_at(log_p: float, n: int) -> float:
    """The threshold whose tail is exp(`log_p`): 0 when log_p >= 0, and it may round to 1."""
    return math.exp(-_log1p_exp(-_log_odds_at(log_p, n)) / 2)


def one_minus_rho_at(log_p: float, n: int) -> float:
    """1 - `rho_at`, to full precision even where the threshold itself rounds to 1."""
    return -math.expm1(-_log1p_exp(-_log_odds_at(log_p, n)) / 2)


def fisher_z_at(log_p: float, n: int) -> float:
    """atanh of `rho_at`, finite even where the threshold itself rounds to 1."""
    return math.asinh(math.exp(_log_odds_at(log_p, n) / 2))


def log_density_at(log_p: float, n: int) -> float:
    """The log of -dP0/drho = a_n x^((n - 4)/2), where the tail is exp(`log_p`)."""
    return log_density_at_zero(n) - (n - 4) / 2 * _log1p_exp(_log_odds_at(log_p, n))


def log_density_at_zero(n: int) -> float:
    """The log of a_n = 2 / Beta(a, 1/2), Hero and Rajaratnam's (2.7)."""
    a = (n - 2) / 2
    if a < 100:
        log_ratio = math.log(math.gamma(a + 0.5) / math.gamma(a))
    else:  # Stirling's series, because a difference of log-gammas loses up to half the digits.
        log_ratio = math.log(a) / 2 - 1 / (8 * a) + 1 / (192 * a**3) - 1 / (640 * a**5)
    return log_ratio + math.log(2 / math.sqrt(math.pi))


def _log1p_exp(value: float) -> float:
    return max(value, 0.0) + math.log1p(math.exp(-abs(value)))


def _log_tail_at_odds(log_odds: float, n: int) -> float:
    a = (n - 2) / 2
    if log_odds > math.log(_FAR_TAIL / a):
        return _far_log_tail(log_odds, n)
    if log_odds < -200:  # The density is flat this near 0, where rho^2 may underflow.
        return -math.exp(log_density_at_zero(n) + log_odds / 2)
    odds = math.exp(log_odds)
    if odds > 1:
        return math.log(special.betainc(a, 0.5, 1 / (1 + odds)))
    if a * odds < 1:  # P0 is large enough to be had from its complement.
        return math.log1p(-special.betainc(0.5, a, odds / (1 + odds)))
    return math.log(special.betaincc(0.5, a, odds / (1 + odds)))


def _far_log_tail(log_odds: float, n: int) -> float:
    """The log of P0 = a_n x^a 2F1(1/2, 1; a + 1; -1/odds) / (2 a rho), which cannot underflow."""
    a = (n - 2) / 2
    inverse_odds = math.exp(-log_odds)
    series = 1.0
    for k in range(_FAR_TAIL_TERMS, 0, -1):
        series = 1 - series * inverse_odds * (k - 0.5) / (a + k)
    log_x, log_rho = -_log1p_exp(log_odds), -math.log1p(inverse_odds) / 2
    return a * log_x - log_rho + log_density_at_zero(n) + math.log(series / (2 * a))


def _log_odds_at(log_p: float, n: int) -> float:
    """Invert the tail by Newton's method, which converges since log P0 is concave in log odds."""
    if log_p >= 0:
        return -math.inf
    if log_p == -math.inf:
        return math.inf
    a = (n - 2) / 2
    log_a_n = log_density_at_zero(n)
    # Start from P0 ~ 1 - a_n rho or from P0 ~ x^a, whichever gives the lower threshold.
    log_odds = 2 * (math.log(-log_p) - log_a_n)
    if log_odds < -200:
        return log_odds
    log_odds = min(log_odds, -log_p / a + math.log(-math.expm1(log_p / a)))
    for _ in range(50):
        reached = _log_tail_at_odds(log_odds, n)
        log_x_rho = -a * _log1p_exp(log_odds) - _log1p_exp(-log_odds) / 2
        step = 2 * (reached - log_p) / math.exp(log_a_n + log_x_rho - reached)
        log_odds += step
        if abs(step) < 1e-8:  # What is left is about its square.
            break
    return log_odds


@functools.lru_cache(maxsize=256)
def _remainder_table(n: int) -> Floats:
    """Polynomials in rho, a column for each cell, for the smooth (log P0 - a log x) / rho.

    The remainder bends on the scale 1/sqrt(n) near 0 and on the scale of rho beyond, so cells are
    cut by the leading bits of 1 + rho sqrt(n). Dividing by rho keeps relative accuracy near 0.
    """
    scale = math.sqrt(n)
    last_cell = int(np.float64(1 + scale).view(np.int64)) >> _CELL_SHIFT
    cuts = np.arange(_FIRST_CELL, last_cell + 2, dtype=np.int64) << _CELL_SHIFT
    edges = (cuts.view(np.float64) - 1) / scale
    # The last cell is slid back to end at 1, past which there is nothing to sample.
    widths = np.diff(edges)[:, None]
    ends = np.minimum(edges[1:, None], 1)
    nodes = ends - widths * (1 + np.polynomial.chebyshev.chebpts1(_DEGREE + 1)) / 2
    exact = np.reshape([log_tail(rho, n) for rho in nodes.ravel().tolist()], nodes.shape)
    remainder = (exact - _log_leading_power(nodes, n)) / nodes
    powers = nodes[..., None] ** np.arange(_DEGREE, -1, -1)
    return np.ascontiguousarray(np.linalg.solve(powers, remainder[..., None])[..., 0].T)


def _log_leading_power(rho: Floats, n: int) -> Floats:
    """a log x, as -a log(1 + odds) so that it is accurate at both ends of [0, 1]."""
    odds = rho * rho
    odds /= (1 - rho) * (1 + rho)
    return np.log1p(odds, out=odds) * ((2 - n) / 2)


def _interpolated_log_tail(rho: Floats, n: int) -> Floats:
    result = np.empty(rho.shape)
    if not rho.size:
        return result
    table = _remainder_table(n)
    values, logs = rho.astype(np.float64, copy=False).ravel(), result.ravel()
    with np.errstate(divide="ignore", under="ignore"):
        for start in range(0, values.size, _CHUNK):
            # A dot product of unit vectors can exceed 1 by a rounding error.
            chunk = np.minimum(values[start : start + _CHUNK], 1.0)
            cells = (chunk * math.sqrt(n) + 1).view(np.int64)
            cells >>= _CELL_SHIFT
            cells -= _FIRST_CELL
            remainder = table[0].take(cells, mode="clip") * chunk
            for coefficients in table[1:]:
                remainder += coefficients.take(cells, mode="clip")
                remainder *= chunk
            np.add(remainder, _log_leading_power(chunk, n), out=logs[start : start + _CHUNK])
    return result
