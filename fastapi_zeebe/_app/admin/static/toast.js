// The message at the bottom of the window.

import { byId } from "./dom.js";

let timer;

byId("toast-close").addEventListener("click", () => toast("", ""));

/** Good news goes away by itself. Any other message stays until it is closed or replaced. */
export function toast(text, tone) {
  byId("toast-text").textContent = text;
  byId("toast").className = text ? `shown ${tone}` : "";
  clearTimeout(timer);
  if (tone === "good") timer = setTimeout(() => toast("", ""), 6000);
}
