// The translations to pick from, the model's best first. Words that the best lacks stand out.

import { byId, el, fill } from "./dom.js";

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

export function showAlternatives(texts, writing, onPick) {
  const best = new Set(pieces(texts[0] ?? ""));
  const choice = (text, place) => {
    const radio = el("input", { type: "radio", name: "choice" });
    radio.checked = place === 0;
    radio.addEventListener("change", () => onPick(place));
    const words = pieces(text).map((piece) => (best.has(piece) ? piece : el("b", piece)));
    return el("label", writing, radio, el("span", words));
  };
  fill(byId("choices"), texts.length > 1 && texts.map(choice));
  byId("alternatives").hidden = texts.length < 2;
}

const pieces = (text) => Array.from(segmenter.segment(text), ({ segment }) => segment);
