"""The jobs page: static files, which draw themselves from the JSON routes."""

import html
import secrets
from importlib.resources import files
from pathlib import PurePath
from string import Template

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse

from fastapi_zeebe._app.admin.browsers import PRIVATE

BPMN_JS_VERSION = "18.33.1"
BPMN_JS_URL = f"https://cdn.jsdelivr.net/npm/bpmn-js@{BPMN_JS_VERSION}/dist/bpmn-viewer.production.min.js"
_BPMN_JS_INTEGRITY = "sha384-bi/qDjHOOtn0HGN1RmCFKZi43iLsru3JA/CnXDxmfg7pwSu7lD4RV11c0pAuPG62"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def read_assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}


def script_attributes(bpmn_js_url: str | None) -> dict[str, str]:
    """Where a page loads bpmn-js from. Only the pinned copy has a known hash."""
    return {"url": html.escape(bpmn_js_url or BPMN_JS_URL), "integrity": "" if bpmn_js_url else _BPMN_JS_INTEGRITY}


def add_routes(router: APIRouter, bpmn_js_url: str | None) -> None:
    # These are routes, not a mount, because a router's dependencies do not guard a mount.
    assets = read_assets()
    document = Template(assets["index.html"].decode())
    script = script_attributes(bpmn_js_url)

    @router.get("/", include_in_schema=False)
    async def jobs_page() -> HTMLResponse:
        nonce = secrets.token_urlsafe()
        headers = PRIVATE | {
            "content-security-policy": _POLICY.format(nonce=nonce),
            "x-frame-options": "DENY",
            "referrer-policy": "same-origin",
        }
        return HTMLResponse(document.substitute(script, nonce=nonce), headers=headers)

    @router.get("/assets/{asset}", include_in_schema=False)
    async def jobs_page_asset(asset: str) -> Response:
        media_type = _MEDIA_TYPES.get(PurePath(asset).suffix)
        if asset not in assets or media_type is None:
            raise HTTPException(404)
        return Response(assets[asset], media_type=media_type, headers=PRIVATE)
