"""Measure Dragoman beside its peers on this machine. docs/benchmarks.md gives the method."""

import argparse
import shutil
import sys
import time
from pathlib import Path

from benchmarks import ours, report
from benchmarks.job import Job
from benchmarks.parts import NEED_EOLE, PARTS
from benchmarks.process import THREADS, CommandError, run

# Asked in a child: on Linux a child's peak memory starts from its parent's, so this process stays small.
DESCRIBE_CPU = """
import torch
cpu = torch.cpu.get_capabilities()
flags = [flag for flag in ("avx2", "avx512_f", "avx512_vnni", "avx512_bf16", "bf16") if cpu.get(flag)]
print(f"{cpu['cpu_name']} ({', '.join([cpu['architecture'], *flags])}), PyTorch {torch.__version__}")
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    runs = Path(__file__).parent / "runs" / time.strftime("%Y%m%d-%H%M%S")
    parser.add_argument("data", type=Path, help="the folder that holds the corpora")
    parser.add_argument(
        "--eole", type=Path, help="the eole executable; without it, the parts that need it are left out"
    )
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone; may be repeated")
    parser.add_argument("--out", type=Path, default=runs, help="a new folder for results, models and logs")
    parser.add_argument("--fraction", type=float, default=1, help="spend this share of each budget, as a trial")
    arguments = parser.parse_args()

    wanted = arguments.only or [name for name in PARTS if name not in NEED_EOLE or arguments.eole]
    arguments.only = [name for name in PARTS if name in wanted]
    if NEED_EOLE.intersection(wanted) and not (arguments.eole and shutil.which(arguments.eole)):
        parser.error("--eole must name Eole's executable, such as eole-venv/bin/eole")
    if not 0 < arguments.fraction <= 1:
        parser.error("--fraction must be above 0 and at most 1")
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists already; give --out a new folder")
    for name in arguments.only:
        if not (corpus := arguments.data / PARTS[name][1]).is_dir():
            parser.error(f"there is no folder {corpus}; docs/benchmarks.md shows the layout of the data")
    return arguments


def describe(out: Path, fraction: float) -> dict[str, str]:
    heading = {
        "CPU": run([sys.executable, "-c", DESCRIBE_CPU], out / "cpu.log").stdout.strip(),
        "Version": " ".join(run([*ours.DRAGOMAN, "--version"], out / "version.log").stdout.split()),
        "Threads": str(THREADS),
    }
    if fraction < 1:
        heading["Trial"] = f"budgets cut to {fraction:g} of their length, so these figures mean nothing"
    return heading


def main() -> int:
    arguments = parse_arguments()
    out = arguments.out.resolve()
    out.mkdir(parents=True)
    heading = describe(out, arguments.fraction)
    figures: list[report.Figure] = []
    failed = []
    for name in arguments.only:
        part, corpus = PARTS[name]
        (out / name).mkdir()
        try:
            for figure in part(Job(arguments.data / corpus, out / name, arguments.eole, arguments.fraction)):
                figures.append(figure)
                report.save(out, heading, figures)
        except (CommandError, OSError, ValueError) as error:
            print(f"The part {name} failed. {error}", file=sys.stderr)
            failed.append(name)
            heading["Failed"] = ", ".join(failed)
            report.save(out, heading, figures)
    print(report.markdown(heading, figures))
    print(f"Results, models and logs are in {out}.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
