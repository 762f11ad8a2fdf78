"""TOXICITY on a scale that carries the site's decision.

Perspective's clients know nothing of a verdict. They compare the score with a constant, most often 0.8 or 0.9.
"""

import numpy as np

from sinai_spans.spans import Detection

# The TOXICITY of a post that the model scores 0, at the threshold, and 1. Each band keeps a hundredth away from the
# constants, so that a client which rounds, or compares with `>`, still gets the same decision.
PASSED = (0.0, 0.78, 0.79)
FLAGGED = (0.81, 0.82, 1.0)
BLOCKED = (0.91, 0.92, 1.0)


def toxicity(detection: Detection, threshold: float) -> float:
    """A value of 0.8 or more exactly where the post is flagged, and of 0.9 or more where it has a blocked word.

    Among posts with the same decision, it keeps the order of the model's scores. `threshold` is the score that flags
    a post under the policy of `detection`.
    """
    if not detection.toxic:
        band = PASSED
    elif "block" in detection.decided_by:
        band = BLOCKED
    else:
        band = FLAGGED
    return float(np.interp(detection.score, (0.0, threshold, 1.0), band))
