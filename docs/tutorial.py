# %% [markdown]
# # From one attention to a trained translator
#
# This follows "Attention Is All You Need" (Vaswani et al. 2017), with the blocks that Dragoman's own translators are
# made of. Each `assert` states something that you can rely on: change the code above it and see what breaks.
#
# Run it with `python docs/tutorial.py`, or cell by cell: VS Code and PyCharm open this file as a notebook, and so does
# JupyterLab with Jupytext. It needs no download and no GPU.

# %%
import itertools
import math
import random
import tempfile
from pathlib import Path

import torch

import dragoman
from dragoman import nn

torch.manual_seed(0)
torch.set_printoptions(precision=2, sci_mode=False)

# %% [markdown]
# ## §3.2.1 One attention
#
# Attention looks something up in a table, softly. A *query* is compared with each *key*; a softmax turns the scores
# into weights; and the answer is the weighted mean of the *values*:
#
# $$\mathrm{Attention}(Q, K, V) = \mathrm{softmax}\left(\frac{Q K^\top}{\sqrt{d_k}}\right) V$$
#
# The first query below matches the second key, so it fetches about 20. The other query matches the first and last keys
# equally, so it fetches their mean.

# %%
k = torch.tensor([[3.0, 0, 0], [0, 3.0, 0], [0, 0, 3.0]])  # [keys, d_k]
v = torch.tensor([[10.0], [20.0], [90.0]])  # [keys, d_v]
q = torch.tensor([[0, 4.0, 0], [4.0, 0, 4.0]])  # [queries, d_k]

output, weights = nn.attention(q, k, v)
print(weights, output, sep="\n")

assert torch.allclose(output, (q @ k.T / math.sqrt(3)).softmax(-1) @ v)

# %% [markdown]
# Why divide by $\sqrt{d_k}$? A dot product of $d_k$ random terms has variance $d_k$. Large scores make the softmax put
# all its weight on one key, and then hardly any gradient flows back. `dragoman lab scaling` draws this.

# %%
q, k = torch.randn(200, 512), torch.randn(10, 512)
for score in (nn.DotScore(), nn.ScaledDotScore()):
    _, weights = nn.attention(q, k, k, score=score)
    print(f"{score}: variance {score(q, k).var():.0f}, largest of 10 weights {weights.amax(-1).mean():.2f}")

# %% [markdown]
# ## §3.2.2 Several heads
#
# One weighted mean can follow one relation. So the vectors are projected $h$ times, by learnt matrices, to
# $d_k = d_\text{model} / h$ dimensions each; every *head* attends for itself; and one more matrix mixes the results.
# In *self*-attention, the queries, keys and values all come from the same sentence.

# %%
x = torch.randn(2, 5, 64)  # [batch, length, d_model]: two sentences of five tokens
heads = nn.MultiHeadAttention(d_model=64, heads=4)

output, weights = heads(x, x, x)
print(output.shape, weights.shape)  # the weights are [batch, heads, queries, keys]

assert torch.allclose(weights.sum(-1), torch.ones(2, 4, 5))

# %% [markdown]
# ## §3.2.3 Masks
#
# A mask says which keys a query may see. The others' scores become $-\infty$ *before* the softmax, so their weights are
# exactly zero. A **padding mask** hides the filler that makes sentences equally long. A **causal mask** hides the
# future, so the decoder can learn from a whole sentence in one pass without reading the word that it must predict.

# %%
PAD = 0
tokens = torch.tensor([[5, 8, 6, 9, 4], [7, 3, 5, PAD, PAD]])
mask = nn.padding_mask(tokens, PAD) & nn.causal_mask(5)

output, weights = heads(x, x, x, mask)
print(weights[1, 0].detach())  # the short sentence, first head

changed = x.clone()
changed[:, 3:] = 99  # a change to the future leaves the past as it was
assert torch.allclose(heads(changed, changed, changed, mask)[0][:, :3], output[:, :3])

# %% [markdown]
# ## §3.3 Feed-forward, and the connection around each sublayer
#
# Attention moves information between positions. The feed-forward network then works on each position alone:
#
# $$\mathrm{FFN}(x) = \max(0, x W_1 + b_1) W_2 + b_2$$
#
# Each such *sublayer* is wrapped as $\mathrm{LayerNorm}(x + \mathrm{Sublayer}(x))$. The sum gives gradients a short way
# back through a deep stack, and the norm keeps each vector at mean 0 and variance 1. `dragoman lab norm` tests both.

# %%
feed_forward, residual = nn.FeedForward(d_model=64, d_ff=128), nn.Residual(d_model=64)
y = residual(x, feed_forward)

assert torch.allclose(y, nn.LayerNorm(64)(x + feed_forward(x)))
assert torch.allclose(y.var(-1, correction=0), torch.ones(2, 5), atol=1e-3)

attended = residual(x, lambda x: heads(x, x, x)[0])  # the same connection, around attention

# %% [markdown]
# ## §3.4 and §3.5 Embeddings and positions
#
# An embedding is a table with a learnt vector for each token. But nothing so far knows the *order* of the tokens:
# shuffle the input, and the output is merely shuffled too. So a vector for the position is added to each token's:
#
# $$PE_{pos, 2i} = \sin(pos / 10000^{2i / d_\text{model}}) \qquad
# PE_{pos, 2i+1} = \cos(pos / 10000^{2i / d_\text{model}})$$

# %%
embedding, positions = nn.Embedding(vocab_size=13, d_model=64), nn.PositionalEncoding(d_model=64)


def knows_order(embed):
    forwards, backwards = embed(tokens), embed(tokens.flip(1))
    unshuffled = heads(backwards, backwards, backwards)[0].flip(1)
    return not torch.allclose(heads(forwards, forwards, forwards)[0], unshuffled, atol=1e-5)


assert not knows_order(embedding)
assert knows_order(lambda tokens: positions(embedding(tokens)))

# %% [markdown]
# ## Figure 1: the whole model
#
# The **encoder** is a stack of self-attention and feed-forward layers; its output is the *memory*. A **decoder** layer
# has a third sublayer, whose queries come from the target so far and whose keys and values come from the memory. The
# **generator** turns each of the decoder's vectors into a score, or *logit*, for each token that might come next.

# %%
BOS, EOS = 1, 2  # the tokens that begin and end a sentence
settings = nn.ModelSettings(vocab_size=13, d_model=64, d_ff=128, heads=4, encoder_layers=2, decoder_layers=2, dropout=0)
encoder, decoder = nn.Encoder(settings), nn.Decoder(settings)
generator = nn.Generator(d_model=64, vocab_size=13, tied_to=embedding)

so_far = torch.tensor([[BOS, 4, 9], [BOS, 5, 3]])
source_mask = nn.padding_mask(tokens, PAD)
memory = encoder(positions(embedding(tokens)), source_mask)
logits = generator(decoder(positions(embedding(so_far)), memory, source_mask, nn.causal_mask(3)))
print(logits.shape)  # [batch, target length, vocab_size]

# %% [markdown]
# `nn.Transformer` is those same lines. It takes its sentences *packed* end to end, and pads and masks them itself.
# And it starts each sublayer's last matrix at zero, which learns sooner.

# %%
model = nn.Transformer(settings)
source, inputs = nn.Packed.of([[5, 8, 6, 9, 4], [7, 3, 5]]), nn.Packed.of([[BOS, 4, 9], [BOS, 5]])
print(model(source, inputs).shape)  # [3 + 2 tokens, vocab_size]
print(f"{sum(weight.numel() for weight in model.parameters()):,} parameters")

# %% [markdown]
# ## §5 Training
#
# Let us teach it to write a sequence backwards. Three things from the paper come in here:
#
# - **Teacher forcing.** The decoder is fed the right answer, one token late, and predicts every token in one pass.
# - **Label smoothing** (§5.4). The target spreads 10% over all tokens, so the loss never reaches 0.
# - **Warm-up** (§5.3). Adam's rate rises for some steps, then falls as $1 / \sqrt{\text{step}}$.

# %%
draw = random.Random(0)


def sequence():
    return [draw.randrange(3, 13) for _ in range(draw.randint(4, 8))]


criterion = nn.LabelSmoothing(0.1)
# The paper has no amsgrad. Once so easy a task is learnt, plain Adam divides by vanishing gradients and may jump away.
adam = torch.optim.Adam(model.parameters(), lr=1, betas=(0.9, 0.98), eps=1e-9, amsgrad=True)
schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: nn.warmup_rate(step, 64, warmup_steps=200, factor=0.5))

for step in range(1, 401):
    batch = [sequence() for _ in range(64)]
    source = nn.Packed.of([[*symbols, EOS] for symbols in batch])
    inputs = nn.Packed.of([[BOS, *reversed(symbols)] for symbols in batch])
    labels = nn.Packed.of([[*reversed(symbols), EOS] for symbols in batch])

    loss = criterion(model(source, inputs), labels.values)
    adam.zero_grad()
    loss.backward()
    adam.step()
    schedule.step()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.2f}")

# %% [markdown]
# ## §6.1 Decoding
#
# Now there is no answer to feed, so the model gets its own last token. *Greedy* search takes the likeliest each time.
# The causal mask means that the keys and values of earlier steps never change, so they need not be computed again.
# `dragoman.accelerate` gives the same model with such a *key-value cache*, on faster kernels.

# %%
fast = dragoman.accelerate(model.eval())


@torch.no_grad()
def greedy(symbols):
    state, written = fast.start(nn.Packed.of([[*symbols, EOS]])), [BOS]
    while written[-1] != EOS and len(written) < 20:
        written.append(state.step(torch.tensor(written[-1:])).argmax().item())
    return written[1:-1]


print(greedy([3, 4, 5, 6, 7, 8]))
right = sum(greedy(symbols) == symbols[::-1] for symbols in (sequence() for _ in range(100)))
print(f"{right} of 100 new sequences are right")

assert right >= 90

# %% [markdown]
# How does it do that? `nn.watch` keeps what each attention saw. Here is the source position that each output token
# attends to most, for each head of each decoder layer. Look for heads that count down.

# %%
with nn.watch(model) as seen:
    model(nn.Packed.of([[3, 4, 5, 6, 7, 8, EOS]]), nn.Packed.of([[BOS, 8, 7, 6, 5, 4]]))
for name, [use] in seen.items():
    if name.endswith("cross_attention"):
        print(name, use.weights[0].argmax(-1), sep="\n")

# %% [markdown]
# ## A translator
#
# Text needs two more things: a vocabulary of word pieces, and a *beam* search that keeps several partial hypotheses.
# `dragoman.train` adds those to the same model, with a faster optimizer.
#
# So that this runs offline, the corpus is synthetic. It still has something to learn: Chinese puts the time and the
# place before the verb and English after it, and the English verb must agree with its subject and its time.

# %%
people = {"我": "I", "你": "You", "他": "He", "她": "She", "我们": "We", "他们": "They", "老师": "The teacher"}
times = {"每天": "every day", "每周": "every week", "昨天": "yesterday", "上周": "last week", "明天": "tomorrow"}
places = {"在家": "at home", "在学校": "at school", "在公园": "in the park", "在火车上": "on the train"}
deeds = {
    "喝茶": ("drink", "drank", "tea"),
    "喝咖啡": ("drink", "drank", "coffee"),
    "吃面条": ("eat", "ate", "noodles"),
    "看书": ("read", "read", "books"),
    "写信": ("write", "wrote", "letters"),
    "学中文": ("learn", "learned", "Chinese"),
}


def english(person, time, place, deed):
    verb, past, thing = deeds[deed]
    present = verb + "s" if person in ("他", "她", "老师") else verb
    verb = {"昨天": past, "上周": past, "明天": f"will {verb}"}.get(time, present)
    return f"{people[person]} {verb} {thing} {places[place]} {times[time]}."


pairs = [("".join(parts) + "。", english(*parts)) for parts in itertools.product(people, times, places, deeds)]
draw.shuffle(pairs)
unseen, pairs = pairs[:40], pairs[40:]

folder = Path(tempfile.mkdtemp(prefix="dragoman-tutorial-"))
(folder / "pairs.tsv").write_text("".join(f"{zh}\t{en}\n" for zh, en in pairs), encoding="utf-8")
# The paper's layout, and few pieces: so few phrases would otherwise become one piece each.
small = {"positions": "sinusoidal", "vocab_size": 420}
result = dragoman.train(folder / "pairs.tsv", out=folder / "zh-en", langs=["zh", "en"], steps=400, settings=small)

# %%
translations = dragoman.load(result.folder).translate([zh for zh, _ in unseen])
for (zh, _), translation in zip(unseen[:4], translations, strict=False):
    print(zh, "→", translation)

assert sum(translation == en for (_, en), translation in zip(unseen, translations, strict=True)) >= 36

# %% [markdown]
# Now look inside. A notebook shows this page in place. Find the head that looks at the time word while the verb is
# being written.

# %%
page = dragoman.inspect(result.folder, unseen[0][0])
page.save(folder / "inside.html")
print(f"Open {(folder / 'inside.html').as_uri()}")
page  # noqa: B018

# %% [markdown]
# ## A model of your own: rotary positions
#
# Most later Transformers add no sinusoids. They *rotate* each query and key by an angle that grows with its position,
# so that a score depends on how far apart two tokens are, and not on where they stand (RoPE, Su et al. 2021).
# The paper's own table holds the sines and cosines that this needs.


# %%
def rotate(x):
    """Turn each pair of features of [..., length, d_k] by the angle of its position."""
    table = nn.sinusoids(*x.shape[-2:]).to(x)
    sin, cos, even, odd = table[:, 0::2], table[:, 1::2], x[..., 0::2], x[..., 1::2]
    return torch.cat([even * cos - odd * sin, even * sin + odd * cos], dim=-1)


class RotaryScore(nn.ScaledDotScore):
    def forward(self, q, k):
        return super().forward(rotate(q), rotate(k))


q, k = torch.randn(2, 1, 16).expand(2, 9, 16)  # one query and one key, at each of nine positions
scores = RotaryScore()(q, k)
assert torch.allclose(scores[1, 3], scores[6, 8], atol=1e-5)  # two apart, wherever they stand
assert not torch.allclose(scores[1, 3], scores[1, 4], atol=1e-3)

# %% [markdown]
# `train` takes a function from the settings that it has planned to a model. It says which parts are yours: those run as
# you wrote them, and the rest stays on the fast kernels. A model's folder never holds code, so `load`
# needs the function too.


# %%
def build(settings):
    model = nn.Transformer(settings)
    model.positions = model.target_positions = torch.nn.Dropout(settings.dropout)  # no sinusoids are added
    for layer in [*model.encoder.layers, *model.decoder.layers]:
        layer.self_attention.heads.score = RotaryScore()
    return model


dragoman.train(folder / "pairs.tsv", out=folder / "rotary", model=build, steps=400, settings=small)
translations = dragoman.load(folder / "rotary", model=build).translate([zh for zh, _ in unseen])
print(unseen[0][0], "→", translations[0])

assert sum(translation == en for (_, en), translation in zip(unseen, translations, strict=True)) >= 36

# %% [markdown]
# ## Where next
#
# - Real text: `dragoman train multi30k --out en-de --minutes 5`, or a file of your own pairs.
# - `dragoman lab` puts the claims above, and others, to the test.
# - [The paper in the code](blocks.md) leads from each section to its source.
