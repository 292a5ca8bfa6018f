// The two language pickers, and the button that swaps them.

import { byId, el, fill } from "./dom.js";
import { keepInTab, recallInTab } from "./storage.js";

const AUTO = "auto";
const RIGHT_TO_LEFT = ["Adlm", "Arab", "Hebr", "Mand", "Nkoo", "Rohg", "Syrc", "Thaa"];
const LONG_LIST = 12; // of languages, which people then search by name

const [sources, targets, swapper] = ["source", "target", "swap"].map(byId);
let languages = [];
let detected = null;
let lastSource = null;

export const nameOf = (code) => languages.find((language) => language.code === code)?.name ?? code;

/** As the server is asked: the source may be "auto". */
export const chosenPair = () => ({ source: sources.value, target: targets.value });

/** With "auto" replaced by what was detected or, until then, by a language that leads to the target. */
export function likelyPair() {
  const { source, target } = chosenPair();
  if (source !== AUTO) return { source, target };
  const guess = leads(detected, target) ? detected : languages.find(({ code }) => leads(code, target))?.code;
  return { source: guess ?? target, target };
}

/** Takes the server's list. The choice on the page comes first, then the last visit's, then the server's. */
export function offer(list, suggested) {
  languages = list.length > LONG_LIST ? list.toSorted((a, b) => a.name.localeCompare(b.name)) : list;
  choose(sources.value ? chosenPair() : (recallInTab("languages") ?? suggested));
}

export function showDetected(code) {
  detected = code;
  const option = [...sources.options].find(({ value }) => value === AUTO);
  if (option) option.text = code ? `${nameOf(code)} (detected)` : "Detect language";
  const { source, target } = likelyPair();
  swapper.disabled = !leads(target, source);
  lastSource = source;
}

export function watchLanguages({ onChange, onSwap }) {
  const change = (pair, then) => {
    choose(pair);
    keepInTab("languages", chosenPair());
    then();
  };
  sources.addEventListener("change", () => {
    const { source, target } = chosenPair();
    detected = null;
    // Picking the target as the source turns the pair round.
    change({ source, target: source === target ? lastSource : target }, onChange);
  });
  targets.addEventListener("change", () => change(chosenPair(), onChange));
  swapper.addEventListener("click", () => {
    const { source, target } = likelyPair();
    detected = null;
    change({ source: target, target: source }, onSwap);
  });
}

/** An Arabic sentence runs from the right even if it starts with a Latin name. Other text shows its own direction. */
export function writtenIn(code) {
  try {
    return { lang: code, dir: RIGHT_TO_LEFT.includes(new Intl.Locale(code).maximize().script) ? "rtl" : "auto" };
  } catch {
    return { lang: "", dir: "auto" }; // a model may name its languages as it likes
  }
}

function leads(source, target) {
  const reaches = (language) => language.code !== target && language.targets.includes(target);
  return languages.some((language) => (source === AUTO || language.code === source) && reaches(language));
}

function choose({ source, target }) {
  const reached = (from) => languages.filter(({ code }) => leads(from, code));
  const starts = languages.filter((language) => language.targets.some((code) => code !== language.code));
  list(sources, [{ code: AUTO, name: "" }, ...starts], source);
  list(targets, reached(sources.value), target);
  showDetected(detected);
}

function list(picker, choices, wanted) {
  fill(
    picker,
    choices.map(({ code, name }) => el("option", { value: code }, name)),
  );
  if (choices.some(({ code }) => code === wanted)) picker.value = wanted;
}
