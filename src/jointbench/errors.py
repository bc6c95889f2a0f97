"""Exception types and the formatting of their messages."""

import difflib
from collections.abc import Iterable

_MAX_LISTED_NAMES = 8


class InputError(ValueError):
    """An argument or a file is invalid. The message is one line that names the value and the remedy."""


class Skip(InputError):
    """Raised by a method that does not support a problem. A run stores a `skipped` row with the message."""


class MissingDataError(InputError):
    """The files of a suite are not in the data directory."""


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> InputError:
    """Return the error for a `name` of some `category` that is not in `valid_names`, suggesting the closest one."""
    choices = sorted(valid_names)
    closest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0)
    if not closest:
        return InputError(f"unknown {category} {name!r}; there are none")
    return InputError(f"unknown {category} {name!r}; did you mean {closest[0]!r}? Known: {', '.join(choices)}")


def escape_surrogates(text: str) -> str:
    """Return `text` with the surrogates of an undecodable file name escaped, so that UTF-8 can encode it."""
    return text.encode(errors="backslashreplace").decode()


def format_error(error: BaseException) -> str:
    """Return the message of `error` on one line, prefixed by its type unless it is an `InputError`."""
    message = escape_surrogates(" ".join(str(error).split()))
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"


def format_name_list(names: Iterable[object]) -> str:
    """Join the first few `names` for a message, followed by the count of the remaining ones."""
    texts = list(map(str, names))
    listed = ", ".join(texts[:_MAX_LISTED_NAMES])
    remaining_count = len(texts) - _MAX_LISTED_NAMES
    return f"{listed} and {remaining_count} more" if remaining_count > 0 else listed
