"""Validation of settings, stored records and arguments against their type annotations.

A type and its range are declared once, as in `Annotated[int, between(1, 128)]`. Every refusal has the same form:
the name, what it must be, and what was given.

No validation library stands behind this, because every command imports it. The lightest, msgspec, would add a tenth
to the time of translating one line, and Pydantic over half.
"""

import dataclasses
import functools
import inspect
import os
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, ParamSpec, TypeVar, Union, Unpack, get_args, get_origin

from dragoman.errors import DragomanError

P = ParamSpec("P")
T = TypeVar("T")

_TYPE_NAMES: dict[object, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a mapping",
    dict: "a table",
    Iterable: "a list",
}
_LISTS = (Sequence, list, tuple)  # each takes the others, as JSON has only one


class Constraint(NamedTuple):
    """Narrows the type in an `Annotated`."""

    description: str  # in which {} stands for that of the type
    holds: Callable[[Any], bool]


def between(low: float, high: float) -> Constraint:
    return Constraint(f"{{}} from {low:,} to {high:,}", lambda value: low <= value <= high)


def positive(up_to: float) -> Constraint:
    return Constraint(f"{{}} above 0 and up to {up_to:,}", lambda value: 0 < value <= up_to)


def check(name: str, value: object, annotation: Any) -> Any:
    """The value, if it has the annotated type. A NumPy scalar comes back as Python's own, which JSON can store."""
    value = _plain(value)
    if not _type_test(annotation)(value):
        raise DragomanError(f"{name} must be {describe(annotation)}, not {value!r:.60}.")
    return value


def check_fields(instance: Any, label: Callable[[str], str]) -> None:
    """For a frozen dataclass's __post_init__. `label` gives what a message calls a field. Lists become tuples."""
    for field in dataclasses.fields(instance):
        if (value := getattr(instance, field.name)) is not field.default:
            value = check(label(field.name), value, field.type)
            object.__setattr__(instance, field.name, tuple(value) if isinstance(value, list) else value)


def check_name(kind: str, name: object, known: Collection[str]) -> None:
    """Refuse an unknown setting or keyword, and suggest the nearest."""
    if name not in known:
        import difflib

        close = difflib.get_close_matches(str(name).lower(), known, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"The {kind}s are: {', '.join(known)}."
        raise DragomanError(f"There is no {kind} called {name!r}.", advice)


def one_of(option: str, value: object, *choices: str) -> str:
    """The choice that the value names, in any case."""
    if (name := str(value).strip().lower()) not in choices:
        raise DragomanError(f"{option} takes {_either(choices)}, not {value!r}.")
    return name


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Check a public function's arguments against its annotations, those of `**keywords: Unpack[...]` too.

    An `Iterable` is not read, so its items are the function's to check. So is an argument whose annotation names
    a class that is imported only under TYPE_CHECKING, such as "str | torch.device".
    """
    parameters = functools.cache(lambda: _parameters(function))  # at the first call, to spare start-up

    @functools.wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> T:
        annotations = parameters()

        def argument(name: str, value: object) -> object:
            check_name("argument", name, annotations)
            if annotations[name] is bool and isinstance(value, int | None):  # as in quiet=1
                return bool(value)
            return check(f"The argument {name}", value, annotations[name])

        positional = [*map(argument, annotations, args), *args[len(annotations) :]]
        return function(*positional, **{name: argument(name, value) for name, value in keywords.items()})  # type: ignore[arg-type]

    return wrapper


def describe(annotation: Any) -> str:
    """A type in words: "a whole number from 1 to 128"."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return _either(list(dict.fromkeys(describe(option) for option in arguments if option is not NoneType)))
    if kind is Annotated:
        base, constraint = describe(arguments[0]), arguments[1]
        return constraint.description.format(base) if isinstance(constraint, Constraint) else base
    if kind is Literal:
        return " or ".join(map(str, arguments))
    if kind in _LISTS:
        return f"a list in which each item is {describe(arguments[0])}"
    return _TYPE_NAMES.get(kind) or f"a {kind.__name__}"


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _plain(value: Any) -> object:
    return value.item() if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0 else value


@functools.cache
def _type_test(annotation: Any) -> Callable[[Any], bool]:
    """Made once, since taking annotations apart would show in the time of translating a sentence."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Any:
        return lambda value: True
    if kind in (Union, UnionType):
        options = list(map(_type_test, arguments))
        return lambda value: any(is_option(value) for is_option in options)
    if kind is Annotated:
        is_base, constraint = _type_test(arguments[0]), arguments[1]
        if not isinstance(constraint, Constraint):
            return is_base
        return lambda value: is_base(value) and constraint.holds(value)
    if kind is Literal:
        return lambda value: any(_type_test(choice.__class__)(value) and value == choice for choice in arguments)
    if kind in _LISTS:
        return lambda value: _is_list(value) and all(map(_type_test(arguments[0]), map(_plain, value)))
    if kind in (int, float):
        return lambda value: isinstance(value, (int, kind)) and not isinstance(value, bool)
    return lambda value: isinstance(value, kind)


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _either(options: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def _parameters(function: Callable[..., object]) -> dict[str, Any]:
    """The annotation of each parameter, in order."""
    annotations: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if get_origin(parameter.annotation) is Unpack:
            annotations |= get_args(parameter.annotation)[0].__annotations__
        else:
            annotations[name] = Any if parameter.annotation is parameter.empty else parameter.annotation
    return {name: _resolve(annotation, function.__globals__) for name, annotation in annotations.items()}


def _resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """With its quoted parts evaluated, or Any if they cannot be."""
    if get_origin(alternatives(annotation)[0]) is Callable:  # only that it can be called is checked
        return annotation
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    try:
        return typing.get_type_hints(holder, namespace, {}, include_extras=True)["value"]
    except NameError:
        return Any
