// The sentence and its translation, as the model has them.

import { model, sentence } from "./data.js";
import { el, section } from "./dom.js";
import { counted, whole } from "./numbers.js";
import { quoted, tokenLabel } from "./token.js";

export function tokensView() {
  const { source, target } = sentence;
  const byte = [...source.tokens, ...target.tokens].find(({ part }) => part && part !== "1/1");
  const note = (token, meaning) => el("li", quoted(token, { lang: "" }), meaning);
  return [
    el(
      "p.about",
      `The model reads and writes tokens: pieces of words from a vocabulary of ${whole(model.settings.vocab_size)}. `,
      "All that it is given is the number under each.",
    ),
    tokenRow("Source", source),
    tokenRow("Translation", target),
    el(
      "ul.notes",
      note({ text: " " }, " is a space. One is put before the first word, so that it is spelt like any other."),
      note(source.tokens.at(-1), " ends a sentence. The decoder stops when it writes one."),
      byte && note(byte, " is one byte of a character that has no token of its own."),
    ),
  ];
}

function tokenRow(title, side) {
  const cards = side.tokens.map((token) => el("li", tokenLabel(token, side), el("span.figure", token.id)));
  return section(`${title}: ${counted(cards.length, "token")}`, el("ol.token-cards", { dir: side.dir }, cards));
}
