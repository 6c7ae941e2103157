// @ts-check
// What plain HTML cannot do: copying, uploading, asking before a removal, and two keys.
// The listeners are on the document, because live.js replaces the content.

const NOTICE_MS = 2000;

/**
 * Pages that are not served over HTTPS get no clipboard, so there the text is left selected.
 * @param {HTMLElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  const source = document.getElementById(button.dataset.copy ?? "");
  if (!source) return;
  const label = (button.dataset.label ??= button.textContent ?? "");
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    document.getSelection()?.selectAllChildren(source);
    button.textContent = "Selected: now copy it";
  }
  setTimeout(() => (button.textContent = label), NOTICE_MS);
}

/**
 * Sends the chosen file, and puts its hash into the field that the form submits.
 * @param {HTMLInputElement} chooser
 * @returns {Promise<void>}
 */
async function upload(chooser) {
  const [file, field] = [chooser.files?.[0], document.getElementById(chooser.dataset.into ?? "")];
  const progress = document.getElementById(`${chooser.dataset.into}-progress`);
  if (!file || !progress || !(field instanceof HTMLInputElement)) return;
  field.value = "";
  field.setCustomValidity("The upload has not ended yet.");
  progress.textContent = "Uploading…";
  chooser.disabled = true;
  try {
    const response = await fetch(chooser.dataset.upload ?? "", { method: "POST", body: file });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.detail);
    field.value = answer.sha256;
    progress.textContent = `Uploaded ${answer.size} bytes.`;
  } catch (error) {
    progress.textContent = `Not uploaded: ${error instanceof Error ? error.message : error}`;
  }
  field.setCustomValidity("");
  chooser.disabled = false;
}

/**
 * @param {Node | null} spared A menu that holds this stays open.
 * @returns {void}
 */
function closeMenus(spared) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (!menu.contains(spared)) menu.removeAttribute("open");
}

document.addEventListener("click", ({ target }) => {
  if (target instanceof Node) closeMenus(target);
  if (target instanceof HTMLElement && target.dataset.copy) copy(target);
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.upload) upload(target);
});

document.addEventListener("submit", (event) => {
  const warning = event.target instanceof HTMLElement && event.target.dataset.confirm;
  if (warning && !confirm(warning)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus(null);
  if (event.key === "/" && !document.activeElement?.matches("input, select, textarea")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});

export {};
