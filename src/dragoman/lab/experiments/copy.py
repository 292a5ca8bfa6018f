"""The classic first task: write ten symbols out again."""

from matplotlib.figure import Figure

from dragoman.lab import figures, tasks
from dragoman.lab.bench import Bench, Numbers, Recipe
from dragoman.lab.verdict import Claim, Finding

MODEL = "Transformer"
_RECIPE = Recipe(tasks.copying(symbols=10, shortest=10, longest=10), steps=300)


def measure(bench: Bench) -> Numbers:
    return bench.compare(
        {MODEL: _RECIPE},
        lambda trial: {
            "losses": trial.losses,
            "exact": trial.exact(),
            "attention": trial.attention("decoder.layers.0.cross_attention").mean((0, 1)),
        },
    )


def judge(numbers: Numbers) -> list[Finding]:
    claim = Claim(
        "a small Transformer learns to copy unseen sequences of 10 symbols", "the share copied exactly", ".1%"
    )
    return [claim.within(numbers["exact"][MODEL], low=0.99)]


def draw(figure: Figure, numbers: Numbers) -> None:
    loss, exact, attention = figures.panels(figure, 1, 3)
    figures.loss_curves(loss, numbers["losses"], title="Learning to copy 10 symbols")
    by_seed = {f"seed {turn}": value for turn, value in enumerate(numbers["exact"][MODEL][:, None], 1)}
    figures.share_bars(exact, by_seed, title="Unseen sequences", xlabel="copied exactly")
    figures.heat_map(
        attention,
        numbers["attention"][MODEL].mean(0),
        "mean attention weight",
        title="Where the decoder looks",
        xlabel="source position",
        ylabel="output position",
    )
