"""Hugging Face transformers: translating with `generate`, and fine-tuning with Seq2SeqTrainer.

`python -m benchmarks.peers.transformers RECIPE PAIRS.jsonl SECONDS OUT` fine-tunes t5-small, in so many seconds from
its start to its end, and prints its speed as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from benchmarks.harness import T5, TO_GERMAN, read_lines

LONGEST = 256  # tokens a side, as in Dragoman
WARM_UP = 0.05  # of the time
TO_END = 2.0  # seconds, to save the model and unload PyTorch


@dataclass(frozen=True)
class Recipe:
    rate: float
    pairs: int = 16  # a step
    rank: int = 0  # of PEFT's LoRA, on every matrix of the layers
    dropout: float = 0.0
    bf16: bool = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # without that, autocast is slower


RECIPES = {"full": Recipe(1e-3), "lora": Recipe(5e-3, rank=16)}


def load(folder: Path, prefix: str, threads: int, batch: int) -> Callable[[list[str], int], list[str]]:
    """A function from texts and a beam to translations."""
    torch.set_num_threads(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()

    def translate(texts: list[str], beam: int) -> list[str]:
        order, outputs = sorted(texts, key=len), {}
        for start in range(0, len(order), batch):
            some = order[start : start + batch]
            inputs = tokenizer([prefix + text for text in some], padding=True, return_tensors="pt")
            ids = model.generate(**inputs, num_beams=beam, max_new_tokens=2 * inputs.input_ids.shape[1] + 10)
            outputs.update(zip(some, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
        return [outputs[text] for text in texts]

    return translate


class Clock(transformers.TrainerCallback):
    """Ends training at a deadline, and times the steps."""

    def __init__(self, deadline: float) -> None:
        self.start, self.deadline, self.ends = time.monotonic(), deadline, []

    def rate(self, step: int) -> float:
        """The linear schedule, by the time instead of the step."""
        spent = (time.monotonic() - self.start) / max(self.deadline - self.start, 1e-9)
        return max(0.0, min(spent / WARM_UP, (1 - spent) / (1 - WARM_UP)))

    def on_train_begin(self, *arguments: object, **keywords: object) -> None:
        self.start = time.monotonic()

    def on_step_end(
        self, arguments: object, state: object, control: transformers.TrainerControl, **keywords: object
    ) -> None:
        self.ends.append(time.monotonic())
        control.should_training_stop = len(self.ends) > 1 and self.ends[-1] > self.deadline


def encode(tokenizer: transformers.PreTrainedTokenizerBase, pairs: list[list[str]]) -> list[dict]:
    sources, targets = zip(*pairs, strict=True)
    encoded = tokenizer([TO_GERMAN + source for source in sources], text_target=list(targets))
    examples = (dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True))
    return [example for example in examples if max(map(len, example.values())) <= LONGEST]


def train(
    recipe: Recipe, tokenizer: transformers.PreTrainedTokenizerBase, examples: list[dict], deadline: float, out: Path
) -> tuple[transformers.PreTrainedModel, dict]:
    """The model and its figures. Tokens are the targets', without padding. The speed leaves out the first step."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5, dropout_rate=recipe.dropout)
    pad, tokens, clock = transformers.DataCollatorForSeq2Seq(tokenizer, model), [], Clock(deadline)
    if recipe.rank:
        import peft

        adapters = {"r": recipe.rank, "lora_alpha": 2 * recipe.rank, "target_modules": "all-linear"}
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM", **adapters))

    def collate(features: list[dict]) -> dict:
        tokens.append(sum(len(feature["labels"]) for feature in features))
        return pad(features)

    arguments = transformers.Seq2SeqTrainingArguments(
        out,
        num_train_epochs=100,
        per_device_train_batch_size=recipe.pairs,
        train_sampling_strategy="group_by_length",  # which leaves little padding
        bf16=recipe.bf16,
        use_cpu=True,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=1,
    )
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, recipe.rate, weight_decay=0.0, fused=True)
    optimizers = optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, clock.rate)
    transformers.Seq2SeqTrainer(model, arguments, collate, examples, callbacks=[clock], optimizers=optimizers).train()
    tokens, ends = tokens[: len(clock.ends)], clock.ends
    figures = {"tokens_per_second": sum(tokens[1:]) / (ends[-1] - ends[0]), "tokens": sum(tokens)}
    figures |= {"train_seconds": ends[-1] - clock.start, "settings": str(recipe)}
    return model.merge_and_unload() if recipe.rank else model, figures


def fine_tune(method: str, pairs: str, seconds: str, out: str) -> None:
    import psutil  # which accelerate needs too

    deadline = time.monotonic() + float(seconds) - TO_END - (time.time() - psutil.Process().create_time())
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    examples = encode(tokenizer, list(map(json.loads, read_lines(Path(pairs)))))
    model, figures = train(RECIPES[method], tokenizer, examples, deadline, Path(out))
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    print(json.dumps(figures))


if __name__ == "__main__":
    fine_tune(*sys.argv[1:])
