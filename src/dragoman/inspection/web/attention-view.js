// Where the model looks: all heads, and the chosen one as a heat map and as lines.

import { el, section } from "./dom.js";
import { heatMap } from "./heat-map.js";
import { wordLines } from "./lines.js";
import { clamp, percent } from "./numbers.js";
import { overview } from "./overview.js";
import { headPickers } from "./pickers.js";
import { HEAD, KEY, chosenKind, chosenWeights, redrawn, selection } from "./selection.js";
import { quoted } from "./token.js";

export function attentionView() {
  const readout = redrawn("p.readout", KEY, describeLink);
  readout.setAttribute("aria-live", "polite");
  return [
    redrawn("p.about", ["kind"], () => chosenKind().about),
    el("div.toolbar", headPickers(), readout),
    redrawn("div", ["kind"], panels),
  ];
}

function panels() {
  const { layers, queries, keys } = chosenKind();
  const longest = Math.max(queries.tokens.length, keys.tokens.length);
  return el(
    "div.panels",
    { vars: { line: `${clamp(28 / longest, 1.125, 2.25)}rem` } },
    layers.flat().length > 1 && section("Layers down, heads across", el("div.scroller", overview())),
    section("Queries down, keys across", redrawn("div.scroller", HEAD, heatMap)),
    section("From queries to keys", redrawn("div.scroller", HEAD, wordLines)),
  );
}

function describeLink() {
  const { queries, keys, hidden } = chosenKind();
  const { query, key } = selection;
  const [from, to] = [quoted(queries.tokens[query], queries), quoted(keys.tokens[key], keys)];
  if (hidden(query, key)) return [from, " may not see ", to];
  return [from, " gives ", el("strong", percent(chosenWeights()[query][key])), " of its attention to ", to];
}
