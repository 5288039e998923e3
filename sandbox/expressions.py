"""The scheduler's two languages: requirements, which are true or false, and ranks, which are numbers."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from .template import decimal

Facts = Mapping[str, Sequence[str]]
Requirement = Callable[[Facts], bool]
Rank = Callable[[Facts], float]

_TOKEN = re.compile(r'([A-Za-z][0-9A-Za-z_]*|"[^"]*"|-?[0-9]+(?:\.[0-9]+)?|[@!&|=><()*+/^-])|(\S)')
_COMPARE: dict[str, Callable[[float, float], bool]] = {
    "=": operator.eq,
    "@>": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else 0,
}
_MAX_DEPTH = 100


class Malformed(ValueError):
    """The expression does not parse."""


class StrayCharacter(Malformed):
    """A character outside the language. The real scheduler loses its plan over one, and reports nothing."""


class _Tokens:
    def __init__(self, text: str) -> None:
        found = _TOKEN.findall(text)
        if any(stray for _, stray in found):
            raise StrayCharacter("unexpected character")
        self.rest: list[str] = [token for token, _ in reversed(found)]

    def take(self, *wanted: str) -> str:
        return self.rest.pop() if self.rest and self.rest[-1] in wanted else ""

    def next(self) -> str:
        if not self.rest:
            raise Malformed("syntax error, unexpected end")
        return self.rest.pop()

    def expect(self, wanted: str) -> None:
        if (token := self.next()) != wanted:
            raise _unexpected(token)

    def finish(self) -> None:
        if self.rest:
            raise _unexpected(self.rest[-1])


def _unexpected(token: str) -> Malformed:
    return Malformed(f"syntax error, unexpected '{token}'")


def _string(token: str) -> str:
    if token[0] == '"' or token[0].isalpha():
        return token.strip('"')
    raise _unexpected(token)


def _is_number(token: str) -> bool:
    return token.lstrip("-")[:1].isdigit()


@lru_cache(maxsize=1024)
def requirement(text: str) -> Requirement:
    tokens = _Tokens(text)
    if not tokens.rest:
        return lambda facts: True
    compiled = _chain(tokens, 0)
    tokens.finish()
    return compiled


def _chain(tokens: _Tokens, depth: int) -> Requirement:
    """`&` and `|` have the same precedence, and bind from the left."""
    terms = [("|", _term(tokens, depth))]
    while joint := tokens.take("&", "|"):
        terms.append((joint, _term(tokens, depth)))

    def evaluate(facts: Facts) -> bool:
        result = False
        for joint, term in terms:
            result = (result and term(facts)) if joint == "&" else (result or term(facts))
        return result

    return evaluate


def _term(tokens: _Tokens, depth: int) -> Requirement:
    if depth > _MAX_DEPTH:
        raise Malformed("nested too deeply")
    if tokens.take("!"):
        negated = _term(tokens, depth + 1)
        return lambda facts: not negated(facts)
    if tokens.take("("):
        inner = _chain(tokens, depth + 1)
        tokens.expect(")")
        return inner
    name, sign = _string(tokens.next()), tokens.next()
    if sign in ("!", "@"):
        sign += tokens.next()
    if sign not in _COMPARE:
        raise _unexpected(sign)
    return _comparison(name, sign, tokens.next())


def _comparison(name: str, sign: str, token: str) -> Requirement:
    if name == "CURRENT_VMS":
        return lambda facts: sign in ("=", "!=") and (token in facts.get(name, ())) == (sign == "=")
    matches = _number_test(sign, token) if _is_number(token) else _glob_test(sign, _string(token))
    considered = None if sign == "@>" else 1  # Only `@>` looks past the first value of a repeated attribute.
    return lambda facts: any(map(matches, facts.get(name, ())[:considered]))


def _number_test(sign: str, token: str) -> Callable[[str], bool]:
    def matches(text: str) -> bool:
        value = decimal(text, math.nan)
        # The literal's type decides how the attribute is read: against an integer, 3.5 is 3.
        return not math.isnan(value) and _COMPARE[sign](value if "." in token else int(value), float(token))

    return matches


def _glob_test(sign: str, pattern: str) -> Callable[[str], bool]:
    if sign in ("<", ">"):
        raise _unexpected(pattern)
    # fnmatch(3) has backslash escapes and `[^...]`; Python's has neither.
    glob = re.sub(r"\\(.)|\[\^", _translate_glob, pattern)
    return lambda text: bool(pattern) and fnmatchcase(text, glob) == (sign != "!=")


def _translate_glob(match: re.Match[str]) -> str:
    if match[1] is None:
        return "[!"
    return f"[{match[1]}]" if match[1] in "*?[" else match[1]


@lru_cache(maxsize=1024)
def rank(text: str) -> Rank:
    tokens = _Tokens(text)
    if not tokens.rest:
        return lambda facts: 0
    compiled = _sum(tokens, 0)
    tokens.finish()
    return compiled


def _sum(tokens: _Tokens, depth: int) -> Rank:
    return _fold(tokens, "+-", lambda: _fold(tokens, "*/", lambda: _factor(tokens, depth)))


def _fold(tokens: _Tokens, signs: str, operand: Callable[[], Rank]) -> Rank:
    first, others = operand(), []
    while sign := tokens.take(*signs):
        others.append((_ARITHMETIC[sign], operand()))

    def evaluate(facts: Facts) -> float:
        result = first(facts)
        for apply, other in others:
            result = apply(result, other(facts))
        return result

    return evaluate


def _factor(tokens: _Tokens, depth: int) -> Rank:
    if depth > _MAX_DEPTH:
        raise Malformed("nested too deeply")
    if tokens.take("-"):
        negated = _factor(tokens, depth + 1)
        return lambda facts: -negated(facts)
    if tokens.take("("):
        inner = _sum(tokens, depth + 1)
        tokens.expect(")")
        return inner
    token = tokens.next()
    if _is_number(token):
        return lambda facts: float(token)
    name = _string(token)
    return lambda facts: decimal(next(iter(facts.get(name, ())), ""), 0)
