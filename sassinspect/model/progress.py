"""How long work tells the user that it is getting on."""

from collections.abc import Callable

#: Takes what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def no_progress(activity: str, done: int, total: int) -> None:
    """Tells nobody."""
