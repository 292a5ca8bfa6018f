// The translation, and what can be done with it.

import { showAlternatives } from "./alternatives.js";
import { withKey } from "./api.js";
import { announce, byId, fill, say } from "./dom.js";
import { markSource } from "./editor.js";
import { writtenIn } from "./languages.js";
import { pinnedWord, setWords, watchWords } from "./lights.js";
import { showNotes } from "./notes.js";
import { locate, marked } from "./words.js";

const COPIED_MS = 1500;
const LONGEST_READ_OUT = 500; // characters

const [pane, translation, problem, inspect, copy] = ["result", "translation", "problem", "inspect", "copy"].map(byId);
let inspected = null; // the languages and the segments of what is shown

/** Of the text as it is now. */
export const translated = () => (pane.matches(".stale") ? "" : translation.textContent);

/** What is shown belongs to an older text, until an answer or a problem replaces it. */
export function markStale() {
  setStale(true);
  setWords();
}

export function showProblem(message) {
  showAlternatives([]);
  show("", "", [], {});
  say(problem, message);
  announce("");
}

export const showNothing = () => showProblem("");

export function showAnswer(q, { translatedText, alternatives = [], segments = [] }, pair) {
  // Some differ only in their spaces, and would look like one.
  const alike = Map.groupBy([translatedText, ...alternatives], (text) => text.replace(/\s+/g, " ").trim());
  const texts = [...alike.values()].map(([first]) => first);
  // Only the best translation comes with details.
  const pick = (place) => show(q, texts[place], place === 0 ? segments : [], pair);
  say(problem, "");
  Object.assign(translation, writtenIn(pair.target));
  showAlternatives(texts, writtenIn(pair.target), pick);
  const notes = pick(0);
  const news =
    translatedText.length > LONGEST_READ_OUT ? "The translation is ready." : `Translation: ${translatedText}`;
  announce(notes > 0 ? `${news} Some of it is worth checking.` : news);
}

export function watchResult() {
  watchWords(labelInspect);
  copy.addEventListener("click", copyTranslation);
  inspect.addEventListener("formdata", ({ formData }) => {
    const fields = { q: inspected.segments[chosenSentence()].source, ...inspected.pair };
    for (const [name, value] of Object.entries(withKey(fields))) formData.set(name, value);
  });
}

function show(q, text, segments, pair) {
  const words = locate(q, text, segments);
  markSource(words.source);
  fill(translation, marked(text, words.target));
  setWords(words);
  setStale(false);
  inspected = { segments, pair };
  inspect.hidden = segments.length === 0;
  copy.hidden = text === "";
  labelInspect();
  return showNotes(segments, words.target, pair);
}

function setStale(stale) {
  pane.classList.toggle("stale", stale);
  byId("alternatives").inert = stale;
}

const chosenSentence = () => pinnedWord()?.sentence ?? 0;

function labelInspect() {
  const several = inspected?.segments.length > 1;
  say(byId("inspect-label"), several ? `Inspect sentence ${chosenSentence() + 1}` : "Inspect");
}

async function copyTranslation() {
  let copied = true;
  try {
    await navigator.clipboard.writeText(translation.textContent);
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP, as a server on the local network often is.
    getSelection().selectAllChildren(translation);
    copied = document.execCommand("copy");
  }
  say(byId("copy-label"), copied ? "Copied" : "Selected");
  announce(copied ? "Copied." : "The browser would not copy. The translation is selected.");
  setTimeout(() => say(byId("copy-label"), "Copy"), COPIED_MS);
}
