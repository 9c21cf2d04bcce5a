"""Why one picture cannot be used."""

MOST_PIXELS = 64_000_000


class Unreadable(Exception):
    """One picture cannot be used. The message says why."""


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise Unreadable(
            f"at {width} x {height} it is past the limit of {MOST_PIXELS:,} pixels; shrink it"
        )
