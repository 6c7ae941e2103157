// @ts-check
// Keeps a page current for as long as its <main> has `data-live`, which gives the seconds between looks.

/** @type {string | undefined} */
let lastText;

/**
 * Swaps in the new content, keeping what the reader had opened, chosen, focused and scrolled to.
 * @param {HTMLElement} shown
 * @param {HTMLElement} fresh
 * @returns {void}
 */
function replace(shown, fresh) {
  const folds = [...shown.querySelectorAll("details")].map(({ id, open }) => ({ id, open }));
  const choices = [...shown.querySelectorAll("select")].filter((select) => !select.selectedOptions[0]?.defaultSelected);
  const scrolled = [...shown.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const focused = shown.contains(document.activeElement) ? selectorOf(document.activeElement) : undefined;
  shown.replaceWith(fresh);

  for (const { id, open } of folds) document.getElementById(id)?.toggleAttribute("open", open);
  for (const { id, value } of choices) {
    const select = document.getElementById(id);
    if (select instanceof HTMLSelectElement) select.value = value;
  }
  fresh.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  const target = focused && fresh.querySelector(focused);
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

/**
 * @param {Element | null} element
 * @returns {string | undefined} What finds its counterpart in a fresh copy of the page.
 */
function selectorOf(element) {
  if (!element || element.matches("main")) return undefined;
  if (element.id) return `#${CSS.escape(element.id)}`;
  const outer = selectorOf(element.parentElement) ?? ":scope";
  return `${outer} > :nth-child(${[...(element.parentElement?.children ?? [])].indexOf(element) + 1})`;
}

/** @returns {boolean} */
function wouldDisturb() {
  const isSelecting = document.getSelection()?.isCollapsed === false;
  return isSelecting || document.activeElement?.matches("main :is(input, select, textarea)") === true;
}

/** @returns {Promise<void>} */
async function refresh() {
  try {
    if (document.hidden || wouldDisturb()) return;
    const response = await fetch(location.href);
    const text = await response.text();
    const [shown, fresh] = [document, new DOMParser().parseFromString(text, "text/html")].map((page) => page.querySelector("main"));
    if (!response.ok || !shown || !fresh || text === lastText || wouldDisturb()) return;
    replace(shown, fresh);
    lastText = text;
  } catch {
    // The server may be restarting; the next try will tell.
  } finally {
    schedule();
  }
}

/** @returns {void} */
function schedule() {
  const seconds = document.querySelector("main")?.dataset.live;
  if (seconds) setTimeout(refresh, Number(seconds) * 1000);
}

schedule();

export {};
