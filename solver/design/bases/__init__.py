"""Functions that turn one column into several. A new basis is one file and one line here."""

from solver.design.bases.basis import Basis
from solver.design.bases.fourier import Fourier
from solver.design.bases.polynomials import Chebyshev, Legendre, Powers
from solver.design.bases.spline import NaturalSpline

BASES: dict[str, type[Basis]] = {
    "poly": Powers,
    "legendre": Legendre,
    "chebyshev": Chebyshev,
    "fourier": Fourier,
    "spline": NaturalSpline,
}
