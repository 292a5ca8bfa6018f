"""Fine-tune t5-small with transformers' Seq2SeqTrainer, for one pass over a file of pairs. Prints its speed as JSON.

python -m benchmarks.trainer PAIRS.tsv PREFIX PAIRS_A_STEP RATE OUT
"""

import json
import sys
import time
from pathlib import Path

import torch
import transformers

from benchmarks.pieces import lines_of

NAME = "google-t5/t5-small"
TRIAL_STEPS = 4


class Stopwatch(transformers.TrainerCallback):
    """From the end of the first step to the end of the last."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *arguments: object, **keywords: object) -> None:
        self.ends.append(time.monotonic())


def train(examples: list[dict], batch: int, rate: float, out: Path, bf16: bool, steps: int = -1) -> tuple:
    """The model, and its target tokens a second, without padding and without the first step."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME)
    pad, tokens, watch = transformers.DataCollatorForSeq2Seq(tokenizer, model), [], Stopwatch()

    def collate(features: list[dict]) -> dict:
        tokens.append(sum(len(feature["labels"]) for feature in features))
        return pad(features)

    arguments = transformers.Seq2SeqTrainingArguments(
        out,
        num_train_epochs=1,
        max_steps=steps,
        per_device_train_batch_size=batch,
        learning_rate=rate,
        warmup_steps=5,
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",  # which leaves little padding
        bf16=bf16,
        use_cpu=True,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=1,
    )
    transformers.Seq2SeqTrainer(model, arguments, collate, examples, callbacks=[watch]).train()
    return model, tokenizer, sum(tokens[1 : len(watch.ends)]) / (watch.ends[-1] - watch.ends[0])


def main(pairs: str, prefix: str, batch: str, rate: str, out: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    rows = (line.split("\t") for line in lines_of(Path(pairs)))
    examples = [dict(tokenizer(prefix + source, text_target=target)) for source, target in rows]
    job = examples, int(batch), float(rate), Path(out)
    # Autocast wins only on some processors, so a few steps of each decide.
    bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    bf16 = bf16 and train(*job, True, TRIAL_STEPS)[2] > train(*job, False, TRIAL_STEPS)[2]
    model, tokenizer, speed = train(*job, bf16)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    print(json.dumps({"tokens_per_second": speed, "bf16": bf16}))


if __name__ == "__main__":
    main(*sys.argv[1:])
