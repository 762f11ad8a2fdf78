"""Minimising a smooth function with L-BFGS, since the base install has no SciPy."""

from collections import deque
from collections.abc import Callable

import numpy as np

from sinai_spans.decoding.raters import Floats

MAX_STEPS = 100
REMEMBERED_STEPS = 6
TOLERANCE = 2e-5  # a step that gains less than this share of the loss is the last


def minimize(loss_and_gradient: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """The minimum that is reached from `point`. Each step is halved until the loss falls."""
    history: deque[tuple[Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
    loss, gradient = loss_and_gradient(point)
    for _ in range(MAX_STEPS):
        step = -_inverse_hessian_times(gradient, history)
        new_loss, new_gradient = loss_and_gradient(point + step)
        while new_loss > loss + 1e-4 * gradient @ step:
            step /= 2
            if np.abs(step).max() < 1e-8:
                return point
            new_loss, new_gradient = loss_and_gradient(point + step)
        point = point + step
        if loss - new_loss <= TOLERANCE * new_loss:
            break
        change = new_gradient - gradient
        if step @ change > 0:
            history.append((step, change))
        loss = new_loss
        gradient = new_gradient
    return point


def _inverse_hessian_times(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion, over the remembered steps and the changes of gradient that they made."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1.0)
    result = gradient.copy()
    shares = []
    for step, change in reversed(history):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    step, change = history[-1]
    result *= step @ change / (change @ change)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - change @ result / (step @ change)) * step
    return result
