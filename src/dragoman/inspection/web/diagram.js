// The blocks of the model from top to bottom, with the shape of what each puts out.

import { model } from "./data.js";
import { el, section } from "./dom.js";
import { counted, whole } from "./numbers.js";

export function diagram() {
  const { architecture, d_model, vocab_size } = model.settings;
  const { positions, encoder, decoder } =
    architecture === "rnn" ? rnnBlocks(model.settings) : transformerBlocks(model.settings);
  const embedding = (length) => block(positions ? "Embedding + position" : "Embedding", `${length} × ${d_model}`);
  return el(
    "div.diagram",
    section("Encoder, for n source tokens", embedding("n"), encoder),
    section(
      "Decoder, for m target tokens",
      embedding("m"),
      decoder,
      block("Generator and softmax", `m × ${whole(vocab_size)}`),
    ),
  );
}

function transformerBlocks({ d_model, d_ff, heads, encoder_layers, decoder_layers, norm }) {
  const attention = (name, queries, keys) =>
    block(name, `${counted(heads, "head")} of ${d_model / heads}, weights ${queries} × ${keys}`);
  const feedForward = () => block("Feed-forward", `${d_model} → ${whole(d_ff)} → ${d_model}`);
  const stack = (count, ...blocks) =>
    el("div.stack", el("span.caption", `${counted(count, "layer")}, with residuals and ${norm}-norm`), blocks);
  return {
    positions: true,
    encoder: [
      stack(encoder_layers, attention("Self-attention", "n", "n"), feedForward()),
      block("Memory", `n × ${d_model}`),
    ],
    decoder: stack(
      decoder_layers,
      attention("Masked self-attention", "m", "m"),
      attention("Cross attention", "m", "n"),
      feedForward(),
    ),
  };
}

function rnnBlocks({ d_model, cell, context, encoder_layers, decoder_layers }) {
  const cells = (count) => `${cell.toUpperCase()}, ${counted(count, "layer")}`;
  return {
    positions: false,
    encoder: [
      block(`${cells(encoder_layers)}, both ways`, `n × ${d_model}`),
      block("Fixed vector: the last states", `${d_model}`),
    ],
    decoder: [
      context === "every_step" && block("Joined to the fixed vector", `m × ${2 * d_model}`),
      block(`${cells(decoder_layers)}, from the fixed vector`, `m × ${d_model}`),
      context === "attention" && block("Attention to the encoder's states", "weights m × n"),
      block("Combine, tanh and norm", `m × ${d_model}`),
    ],
  };
}

function block(name, shape) {
  return el("p.block", el("span", name), el("span.figure", shape));
}
