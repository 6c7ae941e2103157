// @ts-check
// Keeps a page current for as long as its <main> is marked `data-live`.

const INTERVAL_MS = 1500;

/** @type {string | undefined} */
let lastText;

/**
 * Swaps in the new content, keeping what the reader had opened and scrolled to.
 * @param {HTMLElement} shown
 * @param {HTMLElement} fresh
 * @returns {void}
 */
function replace(shown, fresh) {
  const opened = [...shown.querySelectorAll("details[id][open]")].map((details) => details.id);
  const scrolled = [...shown.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  shown.replaceWith(fresh);
  opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  fresh.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
}

/** @returns {Promise<void>} */
async function refresh() {
  const shown = document.querySelector("main");
  if (!shown?.hasAttribute("data-live")) return;
  try {
    const isSelecting = document.getSelection()?.isCollapsed === false;
    if (document.hidden || isSelecting) return;
    const response = await fetch(location.href);
    const text = await response.text();
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    if (response.ok && fresh && text !== lastText) replace(shown, fresh);
    lastText = text;
  } catch {
    // The server may be restarting; the next try will tell.
  } finally {
    setTimeout(refresh, INTERVAL_MS);
  }
}

setTimeout(refresh, INTERVAL_MS);
