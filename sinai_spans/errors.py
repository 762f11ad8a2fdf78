"""Errors that a user can put right."""

from importlib.util import find_spec


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names the cause and the next step."""


def require_training_extra(purpose: str, *modules: str) -> None:
    require_extra("train", purpose, *modules)


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(
            f'{purpose} needs {", ".join(missing)}. In the sinai-spans folder, run: pip install ".[{extra}]"'
        )


def missing_package(purpose: str, error: ImportError) -> InputError:
    """For a package that a library imports only when it needs it, or that is installed but does not work."""
    return InputError(f"{purpose} needs a package that cannot be imported: {first_line(error)}. Install it with pip.")


def excerpt(value: str, limit: int = 60) -> str:
    """Quote a user's value for a message: short, and with its control characters escaped."""
    return repr(value if len(value) <= limit else value[:limit] + "…")


def first_line(error: Exception, limit: int = 300) -> str:
    """What a library's error says, short enough to stand inside a message of ours."""
    return (str(error).strip() or type(error).__name__).partition("\n")[0][:limit].rstrip(".")
