"""SCHED_RANK, evaluated as OpenNebula's scheduler does: in 32-bit floats, cut to an integer at the end."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache

from .tokens import ExpressionError, Subject, Tokens, floats, integers, single, wrapped

Value = Callable[[Subject], float]

_LOWEST = -(2**31)  # What the processor makes of a float that no integer can hold.


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
}


@lru_cache(maxsize=256)
def parse_rank(source: str) -> Callable[[Subject], int]:
    tokens = Tokens(source)
    value = _sum(tokens)
    tokens.expect("end", wanted="+, -, *, / or the end (a minus before a digit needs a space after it)")

    def rank(subject: Subject) -> int:
        result = value(subject)
        return int(result) if _LOWEST <= result < -_LOWEST else _LOWEST

    return rank


def _sum(tokens: Tokens) -> Value:
    return _chain(tokens, "+-", _product)


def _product(tokens: Tokens) -> Value:
    return _chain(tokens, "*/", _factor)


def _chain(tokens: Tokens, signs: str, operand: Callable[[Tokens], Value]) -> Value:
    first, rest = operand(tokens), []
    while sign := tokens.accept(*signs):
        rest.append((_OPERATIONS[sign.kind], operand(tokens)))

    def from_the_left(subject: Subject) -> float:
        result = first(subject)
        for operation, value in rest:
            result = single(operation(result, value(subject)))
        return result

    return from_the_left if rest else first


def _factor(tokens: Tokens) -> Value:
    if tokens.accept("-"):
        with tokens.nested():
            negated = _product(tokens)  # Its minus binds as loosely as subtraction: a / -b * c is a / -(b * c).
        return lambda subject: -negated(subject)
    if tokens.accept("("):
        with tokens.nested():
            inner = _sum(tokens)
        tokens.expect(")", wanted="+, -, *, / or )")
        return inner
    token = tokens.expect("string", "integer", "float", wanted="an attribute's name or a number")
    if token.kind != "string":
        constant = single(wrapped(token.text) if token.kind == "integer" else float(token.text))
        return lambda _subject: constant
    if not token.text:
        raise ExpressionError("an attribute's name is empty", token.column)
    if token.text == "CURRENT_VMS":
        return lambda subject: 0 if 0 in integers(subject.values("VMS/ID")) else -1
    return lambda subject: next(iter(floats(subject.values(token.text))), 0)
