"""What rulewise raises and warns about. Each message is one line that names its cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class RulewiseError(ValueError):
    """Input that cannot be used, or work that cannot be done."""


class RulewiseWarning(UserWarning):
    """The work was done, but not quite as asked."""


def unknown(what: str, name: object, choices: Iterable[object]) -> RulewiseError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    names = [str(choice) for choice in choices]
    folded = {choice.casefold(): choice for choice in names}
    if near := get_close_matches(str(name).casefold(), folded, n=1):
        return RulewiseError(f"unknown {what} {name!r}; did you mean {folded[near[0]]!r}?")
    return RulewiseError(f"unknown {what} {name!r}; choose from {listing(names, 30)}")


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
