// What a reader should check in a translation, in plain words.

import { byId, el, fill, number } from "./dom.js";
import { nameOf } from "./languages.js";

const WARNINGS = new Map([
  ["number_changed", "A number may have changed in "],
  ["loop_stopped", "The model began to repeat itself, and was stopped, in "],
  ["untranslated", "The model wrote nothing, so the source stands, for "],
  ["length_cap", "The translation grew too long, and was cut short, in "],
]);
const MOST_WORDS = 12;
const MOST_QUOTED = 60; // characters

/** Returns how many there are. */
export function showNotes(segments, words, { source, target }) {
  const doubtful = [...new Set(words.filter((word) => word.doubtful).map((word) => word.text))];
  const notes = segments.flatMap(warnings);
  if (doubtful.length > 0) notes.push(doubts(doubtful));
  if (source && source === target) {
    notes.push(el("li.warning", `This seems to be ${nameOf(target)} already. If it is not, pick its language.`));
  }
  fill(byId("note-list"), notes);
  byId("notes").hidden = notes.length === 0;
  return notes.length;
}

function warnings({ source, warnings }) {
  const letters = [...source];
  const quoted = letters.length > MOST_QUOTED ? `${letters.slice(0, MOST_QUOTED).join("").trimEnd()}…` : source;
  return warnings.map((name) => el("li.warning", WARNINGS.get(name) ?? "Check ", "“", el("bdi", quoted), "”"));
}

function doubts(words) {
  const listed = words.slice(0, MOST_WORDS).map((word, place) => [place > 0 && ", ", el("bdi.doubtful", word)]);
  const more = words.length - MOST_WORDS;
  return el("li", "The model is unsure of ", listed, more > 0 && ` and ${number(more)} more`, ".");
}
