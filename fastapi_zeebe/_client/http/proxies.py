"""The proxy that the environment names."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from fastapi_zeebe._model.errors import ConfigurationError


def origin_of(url: str) -> str:
    """The URL's scheme, host and port."""
    end = url.find("/", len("https://"))
    return url if end < 0 else url[:end]


def proxy_for(origin: str) -> str | None:
    """The URL of the proxy that applies to an origin, if any. Raises `ConfigurationError` if it cannot be used."""
    parts = urlsplit(origin)
    proxies = getproxies()
    scheme = parts.scheme if proxies.get(parts.scheme) else "all"
    proxy = proxies.get(scheme)
    if not proxy or proxy_bypass(parts.netloc) or _in_a_network(parts.hostname or "", proxies.get("no", "")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if (address := urlsplit(proxy)).scheme in ("http", "https") and address.hostname and address.port != 0:
            return proxy
    # It is not quoted, since it may hold a password.
    raise ConfigurationError(f"{scheme.upper()}_PROXY is not an http:// or https:// URL: fix it, or set NO_PROXY")


def _in_a_network(host: str, exceptions: str) -> bool:
    """A cluster's NO_PROXY lists address ranges, which urllib does not know."""
    for exception in exceptions.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(exception.strip(), strict=False):
                return True
    return False
