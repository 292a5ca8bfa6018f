// The glossary editor: a row for each term and an empty one at the end, kept for each pair of languages.

import { byId, counted, el, fill, number, say } from "./dom.js";
import { likelyPair, nameOf, writtenIn } from "./languages.js";
import { keep, recall } from "./storage.js";
import { readTerms } from "./term-file.js";

const MOST_TERMS = 1000;
const MOST_LISTED = 5;

const [list, status, removeAll, undo] = ["terms", "glossary-status", "remove-terms", "undo-terms"].map(byId);
const glossaries = new Map(); // also holds what the browser would not keep
let pair = null;
let removed = [];
let changed;

const key = () => `glossary.${pair.source}.${pair.target}`;
const cells = (row) => [...row.querySelectorAll("input")].map(({ value }) => value.trim());
const entries = () => [...list.children].map(cells).filter((entry) => entry.some(Boolean));

/** Half-typed rows wait. */
export const terms = () => entries().filter((entry) => entry.every(Boolean));

/** Opens the glossary of the languages at hand. */
export function followLanguages() {
  const next = likelyPair();
  if (next.source === pair?.source && next.target === pair?.target) return;
  pair = next;
  byId("glossary").hidden = false;
  say(byId("glossary-pair"), `${nameOf(pair.source)} to ${nameOf(pair.target)}`);
  reopen();
}

export function watchGlossary(onChange) {
  changed = onChange;
  const picker = byId("terms-file");
  byId("load-terms").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    const [file] = picker.files;
    picker.value = "";
    if (file) loadTerms(file);
  });
  list.addEventListener("input", (event) => {
    if (cells(list.lastChild).some(Boolean) && list.children.length < MOST_TERMS) list.append(row(["", ""]));
    if (!event.isComposing) save();
  });
  list.addEventListener("compositionend", () => save());
  removeAll.addEventListener("click", () => {
    const all = entries();
    draw([]);
    save(`Removed ${counted(all.length, "term")}.`, all);
    undo.focus();
  });
  undo.addEventListener("click", () => {
    draw(removed);
    save();
    removeAll.focus();
  });
  // Or the next edit here would overwrite what another tab has added.
  addEventListener("storage", () => {
    glossaries.clear();
    if (pair && JSON.stringify(stored()) !== JSON.stringify(entries())) reopen();
  });
}

/** Adds a file's terms. Where the glossary has one already, the file's translation replaces it. */
export async function loadTerms(file) {
  try {
    const { pairs, skipped } = await readTerms(file, pair);
    const loaded = new Set(pairs.map(([term]) => term));
    const all = [...entries().filter(([term]) => !loaded.has(term)), ...pairs];
    if (all.length > MOST_TERMS) {
      throw new Error(`That makes ${number(all.length)} terms, and this page holds ${number(MOST_TERMS)}.`);
    }
    draw(all);
    const rows = `${skipped.slice(0, MOST_LISTED).join(", ")}${skipped.length > MOST_LISTED ? " and others" : ""}`;
    const left = skipped.length > 0 ? ` Skipped ${counted(skipped.length, "row")} with no clear pair: ${rows}.` : "";
    save(`Loaded ${counted(pairs.length, "term")} from ${file.name}.${left}`);
  } catch (error) {
    report(`${file.name} was not loaded. ${error.message}`, true);
  }
}

function stored() {
  const kept = glossaries.get(key()) ?? recall(key());
  return Array.isArray(kept) ? kept.filter(Array.isArray) : [];
}

function reopen() {
  draw(stored());
  offerButtons([]);
  report("");
}

function draw(all) {
  fill(list, all.map(row), all.length < MOST_TERMS && row(["", ""]));
}

function row(entry) {
  const field = (code, label, value = "") =>
    el("input", { value, placeholder: label, "aria-label": label, autocapitalize: "off", ...writtenIn(code) });
  const remove = el("button.icon", { "aria-label": "Remove this term", title: "Remove this term" }, "×");
  const item = el(
    "li",
    field(pair.source, `${nameOf(pair.source)} term`, entry[0]),
    field(pair.target, `${nameOf(pair.target)} term`, entry[1]),
    remove,
  );
  remove.addEventListener("click", () => {
    if (!item.nextSibling) list.append(row(["", ""]));
    item.nextSibling.firstChild.focus();
    item.remove();
    save();
  });
  return item;
}

function save(message = "", justRemoved = []) {
  const all = entries();
  glossaries.set(key(), all);
  if (keep(key(), all)) report(message);
  else report(`${message} This browser will not keep the glossary: it lasts until the page is closed.`, true);
  offerButtons(justRemoved);
  changed();
}

function offerButtons(justRemoved) {
  removed = justRemoved;
  undo.hidden = removed.length === 0;
  removeAll.hidden = entries().length === 0;
}

function report(message, failed = false) {
  say(status, message);
  status.classList.toggle("failed", failed);
}
