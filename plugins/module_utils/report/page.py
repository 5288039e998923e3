"""One self-contained HTML page. It has no script."""

from __future__ import annotations

import os
from html import escape
from pathlib import Path

from ..errors import OneksError
from .style import STYLE


def page(headline: str, is_bad: bool, body: str) -> str:
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f'<meta name="viewport" content="width=device-width"><title>{escape(headline)}</title>'
        f"<style>{STYLE}</style></head><body>{tag('h1', escape(headline), 'bad' if is_bad else 'good')}{body}"
        "</body></html>\n"
    )


def write_page(path: str, html: str) -> str:
    """Returns the full path."""
    target = Path(os.path.abspath(os.path.expanduser(path)))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(html, encoding="utf-8", errors="replace")
    except OSError as error:
        raise OneksError(f"The picture {target} cannot be written: {error.strerror}.") from None
    return str(target)


def tag(name: str, html: str, classes: str = "") -> str:
    opening = f'{name} class="{classes}"' if classes else name
    return f"<{opening}>{html}</{name}>"
