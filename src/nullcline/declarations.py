"""An option is declared once, as a field of a dataclass. Its check, its flag and its refusals
all come from that."""

from collections.abc import Callable, Iterator
from dataclasses import Field, dataclass, field, fields
from functools import partial
from typing import Any

from nullcline.arguments import check_choice, check_count, check_positive, check_switch

SERIES, FIELD, VIDEO = "time series", "a field", "video"


@dataclass(frozen=True)
class Declaration:
    """What is known of an option besides its name and default."""

    # For its flag. With none, it has no flag.
    help: str = ""
    flag_type: type = str
    check: Callable[[str, Any], None] | None = None
    # Whether the flag's text is name=value pairs.
    pairs: bool = False
    # The kinds of data that take it, and what to say with any other.
    takers: tuple[str, ...] = (SERIES, FIELD, VIDEO)
    refusal: str | None = None


def option(default: Any = None, help: str = "", **more: Any) -> Any:
    """A field with a `Declaration`."""
    return field(default=default, metadata={"option": Declaration(help, **more)})


def choice(default: str | None, allowed: tuple[str, ...], help: str = "", **more: Any) -> Any:
    """An option that is one of some words."""
    return option(default, help, check=partial(check_choice, allowed=allowed), **more)


def count(default: int | None, least: int, most: int, help: str = "", **more: Any) -> Any:
    """An option that is a whole number."""
    check = partial(check_count, least=least, most=most)
    return option(default, help, flag_type=int, check=check, **more)


def positive(help: str = "", **more: Any) -> Any:
    """An option that is a positive number, or None."""
    return option(None, help, flag_type=float, check=check_positive, **more)


def switch(default: bool, help: str = "", **more: Any) -> Any:
    """An option that is on or off."""
    return option(default, help, flag_type=bool, check=check_switch, **more)


def declarations(holder: Any) -> Iterator[tuple[Field, Declaration]]:
    """The options of a dataclass, or of an instance of one."""
    return ((each, each.metadata["option"]) for each in fields(holder) if "option" in each.metadata)


@dataclass(frozen=True)
class Declared:
    """A dataclass whose options are checked when it is made."""

    def __post_init__(self) -> None:
        for each, declared in declarations(self):
            value = getattr(self, each.name)
            if declared.check and not (value is None and each.default is None):
                declared.check(each.name, value)
