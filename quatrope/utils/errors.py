"""The error for anything that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the place, the cause and, where there is one, the fix."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any `InputError` raised inside with `place`, such as a file name or a row."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
