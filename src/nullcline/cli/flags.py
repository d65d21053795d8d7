"""Flags that are made from the declarations of options."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import Field, replace
from typing import Annotated, Any, TypeVar

from typer import Option

from nullcline.declarations import Declaration, declarations
from nullcline.errors import NullclineError, listed
from nullcline.pipeline.family import METHODS, MODELS

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags(holder: type, *configured: type) -> Callable[[Command], Command]:
    """Gives a command, in its `**flags`, one for each option of the holder; and one for each of
    the `configured` classes', which is None unless it is given."""
    # A class's own options matter most, so its help lists them before those that it inherits.
    own = (pair for kind in holder.__mro__[:-1] for pair in _flagged(kind, inherited=False))
    flags = {each.name: _flag(each, declared, each.default) for each, declared in own}
    helps: dict[str, dict[str, None]] = {}
    for each, declared in (pair for kind in configured for pair in _flagged(kind)):
        # Several may have an option of one name.
        helps.setdefault(each.name, {})[declared.help] = None
        flags[each.name] = _flag(each, replace(declared, help=" ".join(helps[each.name])), None)

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *given, _ = signature.parameters.values()
        # Flags that the command declares after a `*` come last in its help.
        first = [each for each in given if each.kind != each.KEYWORD_ONLY]
        parameters = [*first, *flags.values(), *given[len(first) :]]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def taken(holder: type, flags: dict[str, Any]) -> dict[str, Any]:
    """Removes the flags that were given for that class's options, and returns them as values."""
    from nullcline.cli.values import assignments

    found = {}
    for each, declared in declarations(holder):
        if (value := flags.pop(each.name, None)) is not None:
            found[each.name] = assignments(_spelled(each.name), value) if declared.pairs else value
    return found


def refuse_left_over(flags: dict[str, Any]) -> None:
    """Any that was given belongs to a model or a method that was not chosen."""
    for name in (name for name, value in flags.items() if value is not None):
        for chooser, kinds in (("-m", MODELS), ("--method", METHODS)):
            takers = [
                key for key, kind in kinds.items() if name in {f.name for f, _ in _flagged(kind)}
            ]
            if takers:
                raise NullclineError(
                    f"{_spelled(name)} is for {listed(takers)}. Choose one with {chooser}, or "
                    "drop it."
                )


def _flagged(holder: type, inherited: bool = True) -> Iterator[tuple[Field, Declaration]]:
    for each, declared in declarations(holder):
        if declared.help and (inherited or each.name in inspect.get_annotations(holder)):
            yield each, declared


def _flag(option: Field, declared: Declaration, default: Any) -> inspect.Parameter:
    # Only a switch that is on by default needs a --no- form.
    names = [_spelled(option.name)] if option.default is False else []
    kind: Any = declared.flag_type | None
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, Option(*names, help=declared.help)],
    )


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")
