// When to translate, and what to do when the server does not answer.

import { apiKey, Failure, get, postJson } from "./api.js";
import { offerFormats, watchDocuments } from "./documents.js";
import { byId, counted } from "./dom.js";
import { excess, setLanguage, setLimit, setText, typed, watchEditor } from "./editor.js";
import { followLanguages, terms, watchGlossary } from "./glossary.js";
import { chosenPair, offer, showDetected, watchLanguages } from "./languages.js";
import { markStale, showAnswer, showNothing, showProblem, translated, watchResult } from "./result.js";

const ALTERNATIVES = 3;
const LONGEST_WITH_ALTERNATIVES = 280; // characters; nobody compares four versions of a page
const LONGEST_LIVE = 5000; // characters; each pause in a longer text would cost the server seconds
const RETRY_SECONDS = [1, 2, 4, 8];
const PAUSE_MS = 300;
const LONG_PAUSE_MS = 1200;

let settings = null; // null until the server has answered, and again after a failure
let attempt = new AbortController();
let timer;
let planned = false; // whether the text has yet to be sent
let failures = 0;

/** Drops whatever is planned or under way, so that an older answer can never replace a newer one. */
function cancel() {
  clearTimeout(timer);
  planned = true;
  attempt.abort();
  attempt = new AbortController();
}

function refresh(delay = 0) {
  cancel();
  markStale();
  timer = setTimeout(run, typed().trim() ? delay : 0);
}

async function run() {
  const { signal } = attempt;
  planned = false;
  try {
    if (!settings) await connect(signal);
    await translate(signal);
    failures = 0;
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Failure)) throw error;
    showProblem(error.passing ? `${error.message} Trying again…` : error.message);
    // The server may have been started again, with other models, limits or keys.
    settings = null;
    if (!error.passing) return connect(signal).catch(() => {});
    const seconds = RETRY_SECONDS[failures++] ?? RETRY_SECONDS.at(-1);
    timer = setTimeout(run, 1000 * Math.max(seconds, error.retryAfter));
  }
}

async function connect(signal) {
  const [languages, found] = await Promise.all([get("languages", signal), get("frontend/settings", signal)]);
  settings = found;
  offer(languages, { source: settings.language.source.code, target: settings.language.target.code });
  setLimit(settings.charLimit);
  offerFormats(settings.filesTranslation ? settings.supportedFilesFormat : []);
  byId("key-field").hidden = !settings.keyRequired;
  languagesChanged();
}

async function translate(signal) {
  const [q, pair, glossary] = [typed(), chosenPair(), terms()];
  if (!q.trim()) {
    showDetected(null);
    return showNothing();
  }
  if (excess() > 0) {
    const advice = settings.filesTranslation ? "Shorten it, or translate it as a document." : "Shorten it.";
    return showProblem(`The text is ${counted(excess(), "character")} too long. ${advice}`);
  }
  if (settings.keyRequired && !apiKey()) return showProblem("This server needs an API key. Enter yours above.");

  const alternatives = q.length <= LONGEST_WITH_ALTERNATIVES ? ALTERNATIVES : 0;
  const fields = { q, ...pair, alternatives, details: true, ...(glossary.length > 0 && { glossary }) };
  const answer = await postJson("translate", fields, signal);
  const detected = answer.detectedLanguage?.language ?? null;
  showDetected(detected);
  languagesChanged(detected);
  // Each pair has its own glossary, and only now is the pair known.
  if (JSON.stringify(terms()) !== JSON.stringify(glossary)) return translate(signal);
  showAnswer({ q, pair: { source: detected ?? pair.source, target: pair.target }, glossary }, answer);
}

function languagesChanged(detected = null) {
  setLanguage(detected ?? chosenPair().source);
  followLanguages();
}

function edited(composing) {
  if (!composing) return refresh(typed().length > LONGEST_LIVE ? LONG_PAUSE_MS : PAUSE_MS);
  // Half a Japanese word is not worth translating, but the keyboards of phones compose every word until a space.
  if (matchMedia("(pointer: coarse)").matches) return refresh(LONG_PAUSE_MS);
  cancel();
  markStale();
}

watchLanguages({
  onChange() {
    languagesChanged();
    refresh();
  },
  onSwap() {
    setText(translated() || typed());
    languagesChanged();
    refresh();
  },
});
watchEditor({ onEdit: edited, onEnter: () => refresh() });
watchGlossary(() => refresh(PAUSE_MS));
watchDocuments();
watchResult({ onHurry: () => planned && refresh() });
byId("key").addEventListener("input", () => refresh(LONG_PAUSE_MS));
byId("key").addEventListener("change", () => refresh());
run();
