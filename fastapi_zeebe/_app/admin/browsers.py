"""Guards that keep other sites from calling the admin routes through a visitor's browser."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from fastapi import HTTPException, Request, Response

PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


async def keep_private(response: Response) -> None:
    response.headers.update(PRIVATE)


async def refuse_other_sites(request: Request) -> None:
    """Refuse a request that a browser makes for another site.

    The check uses headers that a page cannot set, and that curl and scripts do not send, so no token is needed.
    """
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


async def require_loopback_name(request: Request) -> None:
    """Refuse every request, reads too, whose Host header is a name that another site could own."""
    if _is_foreign_name(request.url.hostname or ""):
        raise HTTPException(403, "Requests from another site are refused: open this page at localhost")


def _may_be_rebound(request: Request) -> bool:
    """Whether this may be DNS rebinding: a site points its name at loopback, to share an origin with this server.

    A proxy on the same machine also sends other names, but it listens on another port.
    """
    server, port = request.scope.get("server") or ("", None)
    address = _address(server)
    is_direct = address is not None and address.is_loopback and port == (request.url.port or 80)
    return is_direct and _is_foreign_name(request.url.hostname or "")


def _is_foreign_name(host: str) -> bool:
    return _address(host) is None and host.rpartition(".")[2] != "localhost"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
