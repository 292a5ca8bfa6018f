// The blocks of the model from top to bottom, with the shape of what each puts out.

import { model } from "./data.js";
import { el, section } from "./dom.js";
import { counted, whole } from "./numbers.js";

export function diagram() {
  const { architecture, d_model, vocab_size, sample_rate, front_end, mel_bands = 40 } = model.settings;
  const [frames, convolutions] = front_end === "whisper" ? [2, "Two convolutions"] : [4, "Two convolutions, norm"];
  const { input, encoder, decoder } =
    architecture === "rnn" ? rnnBlocks(model.settings) : transformerBlocks(model.settings);
  const entry = (name, length) => block(name + input, `${length} × ${d_model}`);
  return el(
    "div.diagram",
    section(
      `Encoder, for n ${sample_rate ? `tokens of ${10 * frames} ms` : "source tokens"}`,
      sample_rate && block(`Log-mel frames, from ${whole(sample_rate)} Hz`, `${frames}n × ${mel_bands}`),
      entry(sample_rate ? convolutions : "Embedding", "n"),
      encoder,
    ),
    section(
      "Decoder, for m target tokens",
      entry("Embedding", "m"),
      decoder,
      block("Generator and softmax", `m × ${whole(vocab_size)}`),
    ),
  );
}

const POSITIONS = { sinusoidal: " + position", learned: " + learnt position", relative: "" };
const ACTIVATIONS = { gelu: "GELU", gelu_tanh: "GELU", swish: "Swish" };

/** A variant is among the settings only where it departs from the paper. */
function transformerBlocks({ d_model, d_ff, heads, encoder_layers, decoder_layers, norm, ...variants }) {
  const { d_k = d_model / heads, positions = "sinusoidal", activation, gated, norm_type, embedding_norm } = variants;
  const attention = (name, queries, keys) =>
    block(name, `${counted(heads, "head")} of ${d_k}, weights ${queries} × ${keys}`);
  const bias = positions === "relative" ? " + position bias" : "";
  const feedForward = () =>
    block(
      `${gated ? "Gated feed-forward" : "Feed-forward"}${activation ? `, ${ACTIVATIONS[activation]}` : ""}`,
      `${d_model} → ${gated ? "2 × " : ""}${whole(d_ff)} → ${d_model}`,
    );
  const norms = `${norm}-norm${norm_type === "rms" ? " (RMS)" : ""}`;
  const stack = (count, ...blocks) =>
    el("div.stack", el("span.caption", `${counted(count, "layer")}, with residuals and ${norms}`), blocks);
  return {
    input: POSITIONS[positions] + (embedding_norm ? ", norm" : ""),
    encoder: [
      stack(encoder_layers, attention(`Self-attention${bias}`, "n", "n"), feedForward()),
      block("Memory", `n × ${d_model}`),
    ],
    decoder: stack(
      decoder_layers,
      variants.decoder === "ssru"
        ? block("SSRU, a gated running average", `m × ${d_model}`)
        : attention(`Masked self-attention${bias}`, "m", "m"),
      attention("Cross attention", "m", "n"),
      feedForward(),
    ),
  };
}

function rnnBlocks({ d_model, cell, context, encoder_layers, decoder_layers }) {
  const cells = (count) => `${cell.toUpperCase()}, ${counted(count, "layer")}`;
  return {
    input: "",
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
