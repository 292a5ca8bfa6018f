// One head's weights as a grid, with a cursor that a click or the arrow keys move.

import { el, setVars } from "./dom.js";
import { plainKey } from "./keyboard.js";
import { weightPixels } from "./marks.js";
import { clamp, percent } from "./numbers.js";
import { chosenKind, chosenWeights, follow, select, selection } from "./selection.js";
import { tokenLabel } from "./token.js";

export function heatMap() {
  const { queries, keys, hidden } = chosenKind();
  const weights = chosenWeights();
  const [rows, columns] = [queries.tokens.length, keys.tokens.length];
  const labels = (side) => side.tokens.map((token) => el("span", tokenLabel(token, side)));
  const [rowLabels, columnLabels] = [labels(queries), labels(keys)];
  const cursor = el("span.cursor");
  const plot = el(
    "div.plot",
    { role: "application", "aria-label": "Heat map. The arrow keys move between queries and keys.", tabindex: 0 },
    weightPixels(weights, hidden),
    cursor,
  );

  const inside = (query, key) => ({ query: clamp(query, 0, rows - 1), key: clamp(key, 0, columns - 1) });
  const cellAt = ({ clientX, clientY }) => {
    const { left, top, width, height } = plot.getBoundingClientRect();
    return inside(Math.floor(((clientY - top) / height) * rows), Math.floor(((clientX - left) / width) * columns));
  };
  plot.addEventListener("click", (event) => select(cellAt(event)));
  plot.addEventListener("pointermove", (event) => {
    const { query, key } = cellAt(event);
    plot.title = percent(weights[query][key]);
  });
  plot.addEventListener("keydown", (event) => {
    const across = { ArrowLeft: -1, ArrowRight: 1, Home: -columns, End: columns }[plainKey(event)] ?? 0;
    const down = { ArrowUp: -1, ArrowDown: 1 }[plainKey(event)] ?? 0;
    if (!across && !down) return;
    event.preventDefault();
    select(inside(selection.query + down, selection.key + across));
    cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
  });

  const map = el(
    "div.heat-map",
    { vars: { rows, columns } },
    el("div.column-labels", { "aria-hidden": true }, columnLabels),
    el("div.row-labels", { "aria-hidden": true }, rowLabels),
    plot,
    shadeKey(hidden(0, 1)),
  );
  return follow(map, ["query", "key"], () => {
    setVars(cursor, { row: selection.query, column: selection.key });
    rowLabels.forEach((label, query) => label.classList.toggle("chosen", query === selection.query));
    columnLabels.forEach((label, key) => label.classList.toggle("chosen", key === selection.key));
  });
}

function shadeKey(masks) {
  const swatch = (weight) => el("span", weightPixels([[weight]]), `${100 * weight}%`);
  const masked =
    masks &&
    el(
      "span",
      weightPixels([[0]], () => true),
      "masked",
    );
  return el("div.legend", { "aria-hidden": true }, [0.05, 0.25, 1].map(swatch), masked);
}
