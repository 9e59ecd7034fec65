"""A fitted function, with what is known about its error."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from uqplug.arrays import Floats
from uqplug.kernel.basis import PolynomialSum
from uqplug.kernel.radial import RadialSum

_NEIGHBOURS = 15


@dataclass(frozen=True, eq=False)
class Regression:
    function: PolynomialSum | RadialSum
    loo: Floats  # (n, r), the leave-one-out residuals
    row_variances: Floats  # (n,), what the model expects of their squares, up to a factor
    probe_variances: Floats  # likewise for the errors at some other points
    probe_floors: Floats | float = 0.0  # squared errors there that no residual can show

    @property
    def error(self) -> float:
        """The mean square of the leave-one-out residuals."""
        return float(np.sum(self.loo**2) / len(self.loo))

    def probe_squares(self, loo: Floats) -> Floats:
        """The squared errors to expect at the probes, given these residuals at the rows.

        The model knows where it is unsure, but not by how much. So each probe takes the ratio of squared
        residual to variance from the rows of like variance. A row far outside the law then counts no more
        than the probes that resemble it.
        """
        order = np.argsort(self.row_variances)
        variances = self.row_variances[order]
        ratios = np.sum(loo**2, axis=1)[order] / variances
        ratios = np.abs(uniform_filter1d(ratios, min(_NEIGHBOURS, len(ratios))))
        squares = self.probe_variances * np.interp(np.log(self.probe_variances), np.log(variances), ratios)
        return np.maximum(squares, self.probe_floors)
