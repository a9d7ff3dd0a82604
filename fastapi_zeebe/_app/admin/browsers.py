"""Keeping other sites from using a visitor's browser, and its cookies or credentials, on the admin routes."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from fastapi import HTTPException, Request, Response

PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


async def keep_private(response: Response) -> None:
    response.headers.update(PRIVATE)


async def refuse_other_sites(request: Request) -> None:
    """Goes by headers that a page cannot set, and that curl and scripts do not send. So it needs no token."""
    headers = request.headers
    site, origin, host = headers.get("sec-fetch-site"), headers.get("origin"), headers.get("host", "")
    if site is not None:
        followed_link = request.method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        if site not in ("same-origin", "none") and not followed_link:
            raise HTTPException(403, "Requests from another site are refused")
    elif origin is not None:  # Browsers send Sec-Fetch-Site only over HTTPS and to localhost.
        if origin.partition("://")[2] != host:
            raise HTTPException(403, "Requests from another site are refused: the Origin and Host headers differ")
        if request.method != "GET" and _may_be_rebound(request):
            raise HTTPException(403, "Requests from another site are refused: open this page at localhost")


def _may_be_rebound(request: Request) -> bool:
    """Any site can point its own name at loopback, and so share an origin with a developer's server.

    A proxy on the same machine also brings names, but it listens on another port.
    """
    server, port = request.scope.get("server") or ("", None)
    address, name = _address(server), request.url.hostname or ""
    is_direct = address is not None and address.is_loopback and port == (request.url.port or 80)
    return is_direct and _address(name) is None and name.rpartition(".")[2] != "localhost"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
