"""The web client: one page, its scripts and styles, and plotly's script. None holds any data."""

import functools
import gzip
import hashlib
import re
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template

from fastapi import APIRouter, HTTPException, Request, Response

ASSETS = "/assets"

_FOLDER = Path(__file__).parent
_PLOTLY = "plotly.min.js"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_SHARP_CELLS = b"".join(
    b"image-rendering: %b; " % value
    for value in (
        *(b"optimizeSpeed", b"-moz-crisp-edges", b"-o-crisp-edges", b"-webkit-optimize-contrast"),
        *(b"optimize-contrast", b"crisp-edges", b"pixelated"),
    )
)
# The only inline styles allowed: a <style> element that plotly adds empty and fills through the
# CSS object model, the attributes that it makes of <b>, <i>, <sub> and <sup> in a label, and that
# of a heat map's image.
_PLOTLY_STYLES = " ".join(
    f"'sha256-{b64encode(hashlib.sha256(style).digest()).decode()}'"
    for style in (b"", b"font-weight:bold", b"font-style:italic", b"font-size:70%", _SHARP_CELLS)
)
_POLICY = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": f"'self' 'unsafe-hashes' {_PLOTLY_STYLES}",
    "img-src": "'self' blob: data:",  # plotly saves a picture by way of an image element
    "connect-src": "'self'",
    "base-uri": "'none'",
    "form-action": "'none'",
    "frame-ancestors": "'none'",
}
_HEADERS = {
    "Content-Security-Policy": "; ".join(f"{name} {value}" for name, value in _POLICY.items()),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> Response:
    return Response(
        _page(), headers=_HEADERS | {"Cache-Control": "no-cache"}, media_type="text/html"
    )


@router.get(ASSETS + "/{fingerprint}/{name:path}")
def asset(fingerprint: str, name: str, request: Request) -> Response:
    if fingerprint != _fingerprint() or name not in _assets():
        raise HTTPException(404, "There is no such file. If the service was upgraded, reload.")
    headers = _HEADERS | {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    content = _assets()[name]
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = _compressed(name), "gzip"
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])


@functools.cache
def _assets() -> dict[str, bytes]:
    static = _FOLDER / "static"
    paths = sorted(path for path in static.rglob("*") if path.suffix in _MEDIA_TYPES)
    plotly = files("plotly") / "package_data" / _PLOTLY
    return {path.relative_to(static).as_posix(): path.read_bytes() for path in paths} | {
        _PLOTLY: plotly.read_bytes()
    }


@functools.cache
def _fingerprint() -> str:
    """Part of every asset's address, so that browsers may keep them for good."""
    return hashlib.sha256(b"".join(_assets().values())).hexdigest()[:12]


@functools.cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_assets()[name], compresslevel=6)


@functools.cache
def _page() -> str:
    # plotly adds inline styles for maps, which the policy refuses, unless it finds their id taken.
    ids = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _assets()[_PLOTLY])
    return Template((_FOLDER / "page.html").read_text(encoding="utf-8")).substitute(
        assets=f".{ASSETS}/{_fingerprint()}",
        taken_ids="".join(f'<template id="{name.decode()}"></template>' for name in ids),
    )
