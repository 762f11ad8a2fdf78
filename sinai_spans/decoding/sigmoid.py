"""From log odds to probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def sigmoid(odds: NDArray[Any]) -> NDArray[Any]:
    """In this form no log odds are large enough to overflow."""
    probabilities: NDArray[Any] = np.exp(-np.logaddexp(0, -odds))
    return probabilities
