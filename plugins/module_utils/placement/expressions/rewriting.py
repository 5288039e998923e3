"""Says the same as a requirement, in other signs."""

from __future__ import annotations

from .tokens import Tokens


def without_and(source: str) -> str:
    """For a & b, it has !(!(a) | !(b)). The source must be a sound requirement, or empty."""
    return _chain(source, Tokens(source)) if "&" in source else source


def _chain(source: str, tokens: Tokens) -> str:
    """OpenNebula reads & and | from the left, with equal precedence."""
    terms = [_term(source, tokens)]
    while joint := tokens.accept("&", "|"):
        term = _term(source, tokens)
        terms = [*terms, term] if joint.kind == "&" else [f"{_all_of(terms)} | {term}"]
    return _all_of(terms)


def _all_of(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else "!(" + " | ".join(f"!({term})" for term in terms) + ")"


def _term(source: str, tokens: Tokens) -> str:
    if tokens.accept("!"):
        return f"!{_term(source, tokens)}"
    if tokens.accept("("):
        inner = _chain(source, tokens)
        tokens.accept(")")
        return f"({inner})"
    start = tokens.next.column
    while tokens.next.kind not in ("&", "|", ")", "end"):
        tokens.accept(tokens.next.kind)
    return source[start - 1 : tokens.next.column - 1].strip()
