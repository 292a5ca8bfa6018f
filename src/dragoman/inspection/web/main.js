// The page: a heading, and a tab for each view. A view is drawn only when it is opened.

import { attentionView } from "./attention-view.js";
import { beamView } from "./beam-view.js";
import { model, sentence } from "./data.js";
import { el, fill } from "./dom.js";
import { rove } from "./keyboard.js";
import { kinds } from "./kinds.js";
import { modelView, parameters } from "./model-view.js";
import { whole } from "./numbers.js";
import { predictionsView } from "./predictions-view.js";
import { selectClearest } from "./selection.js";
import { themeToggle } from "./theme.js";
import { tokensView } from "./tokens-view.js";
import { workedView } from "./worked-view.js";

const LONG_SENTENCE = 30; // tokens

function heading() {
  const facts = [
    model.settings.architecture === "rnn" ? "RNN" : "Transformer",
    model.langs && [el("bdi", model.langs[0]), " → ", el("bdi", model.langs[1])],
    `${whole(parameters)} parameters`,
  ];
  const text = (selector, { text, lang }) => el(selector, el("bdi", { lang }, text));
  return el(
    sentence?.source.tokens.length > LONG_SENTENCE ? "header.long" : "header",
    el(
      "p.byline",
      "Dragoman",
      [sentence && el("bdi", model.name), ...facts].map((fact) => fact && [" · ", fact]),
    ),
    themeToggle(),
    sentence ? [text("h1", sentence.source), text("p.translation", sentence.target)] : el("h1", el("bdi", model.name)),
    sentence?.capped && el("p.notice", "The length cap ended this translation, not the model."),
  );
}

function noAttentionView() {
  const use =
    model.settings.context === "every_step" ? "as its first state and again at every step" : "as its first state";
  return el(
    "p.about",
    `This RNN has no attention. The encoder squeezes the whole source into one fixed vector of ${model.settings.d_model} `,
    `numbers. The decoder gets that ${use}, and can never look back at a word.`,
  );
}

function tabs(views, first) {
  const names = Object.keys(views);
  const buttons = names.map((name, place) =>
    el("button", { role: "tab", id: `tab-${place}`, "aria-controls": "view" }, name),
  );
  const panel = el("div", { role: "tabpanel", id: "view", tabindex: 0 });
  const open = (place) => {
    mark(place);
    panel.setAttribute("aria-labelledby", buttons[place].id);
    fill(panel, views[names[place]]());
  };
  const mark = rove(buttons, open, { state: "aria-selected" });
  open(names.indexOf(first));
  return [el("div", { role: "tablist", "aria-label": "Views" }, buttons), panel];
}

function sentenceTabs() {
  const attends = kinds.length > 0;
  if (attends) selectClearest();
  const attention = attends
    ? { Attention: attentionView, "Worked example": workedView }
    : { Attention: noAttentionView };
  const views = { Tokens: tokensView, ...attention, Probabilities: predictionsView, Beam: beamView, Model: modelView };
  return tabs(views, "Attention");
}

document.title = `${sentence?.source.text ?? model.name} · Dragoman`;
document.body.append(heading(), el("main", sentence ? sentenceTabs() : modelView()));
