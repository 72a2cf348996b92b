"""The importance of each component, as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.types import Array
from ..._input.output import labelled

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

    def to_frame(self, library: str = "pandas") -> Any:
        """A `"pandas"` or `"polars"` frame with a row for each component, named from `PC1`."""
        table = np.column_stack(list(vars(self).values()))
        return labelled(library, table, "component", component_names(len(table)), list(vars(self)))

    def __repr__(self) -> str:
        labels = ["", "Standard deviation", "Proportion of Variance", "Cumulative Proportion"]
        rows = zip(
            component_names(len(self.standard_deviation)),
            self.standard_deviation,
            self.proportion_of_variance,
            self.cumulative_proportion,
            strict=True,
        )
        columns = [
            [name, f"{deviation:#.5g}".rstrip("."), f"{share:.4f}", f"{so_far:.4f}"]
            for name, deviation, share, so_far in rows
        ]
        margin = max(map(len, labels))
        width = 1 + max((len(cell) for column in columns for cell in column), default=0)
        across = (_LINE_WIDTH - margin) // width
        lines = ["Importance of components:"]
        for first in range(0, len(columns), across):
            for label, *cells in zip(labels, *columns[first : first + across], strict=True):
                lines.append(label.ljust(margin) + "".join(cell.rjust(width) for cell in cells))
        return "\n".join(lines)


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


def summarize(variances: Array, total_variance: float) -> Summary:
    """The table for components of these variances. Constant data has proportions of 0."""
    variances = variances.astype(np.float64)
    shares = variances / (total_variance or 1.0)
    return Summary(np.sqrt(variances), shares, np.cumsum(shares))
