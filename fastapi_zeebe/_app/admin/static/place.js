// Where the reader is. It is kept in the URL's fragment, so that a reload or a link leads to the same place.

import { withQuery } from "./api.js";

const SCROLL = `scroll ${location.pathname}`;

/** Strings: process, tenant, version, part, instance, state, search, before, types and open. */
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (values) => `#${withQuery("", values).slice(1)}`;

/** Changes the URL only. An empty value removes its part. */
export function remember(changes) {
  const link = linkTo({ ...place(), ...changes });
  if (link !== (location.hash || "#")) history.replaceState(null, "", link);
}

/** Goes to another place, which the Back button can leave again. */
export function go(changes) {
  location.hash = linkTo({ ...place(), ...changes });
}

export function refreshNow() {
  dispatchEvent(new Event("refresh"));
}

/** The browser's own attempt comes too early, while the page is still empty. */
export function restoreScroll() {
  const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
  if (reloaded && scrollY === 0) scrollTo(0, Number(sessionStorage.getItem(SCROLL)));
}

history.scrollRestoration = "manual";
addEventListener("pagehide", () => sessionStorage.setItem(SCROLL, scrollY));
addEventListener("hashchange", refreshNow);
