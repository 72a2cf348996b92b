"""The importance of each component, as a table."""

from dataclasses import dataclass

import numpy as np

from ..._base.types import Array

# The table wraps at the width of R's console.
_LINE_WIDTH = 80


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The importance of each component; prints as the table of R's ``summary(prcomp(x))``.

    Attributes
    ----------
    standard_deviation : ndarray of shape (k,)
        Of the scores, before any whitening.
    proportion_of_variance : ndarray of shape (k,)
        Of the total variance, kept or not.
    cumulative_proportion : ndarray of shape (k,)
    """

    standard_deviation: Array
    proportion_of_variance: Array
    cumulative_proportion: Array

    def __repr__(self) -> str:
        labels = ["", "Standard deviation", "Proportion of Variance", "Cumulative Proportion"]
        rows = zip(
            self.standard_deviation,
            self.proportion_of_variance,
            self.cumulative_proportion,
            strict=True,
        )
        columns = [
            [f"PC{number}", f"{deviation:#.5g}".rstrip("."), f"{share:.4f}", f"{so_far:.4f}"]
            for number, (deviation, share, so_far) in enumerate(rows, start=1)
        ]
        margin = max(map(len, labels))
        width = 1 + max((len(cell) for column in columns for cell in column), default=0)
        across = (_LINE_WIDTH - margin) // width
        lines = ["Importance of components:"]
        for first in range(0, len(columns), across):
            for label, *cells in zip(labels, *columns[first : first + across], strict=True):
                lines.append(label.ljust(margin) + "".join(cell.rjust(width) for cell in cells))
        return "\n".join(lines)


def summarize(variances: Array, total_variance: float) -> Summary:
    """The table for components of these variances. Constant data has proportions of 0."""
    variances = variances.astype(np.float64)
    shares = variances / (total_variance or 1.0)
    return Summary(np.sqrt(variances), shares, np.cumsum(shares))
