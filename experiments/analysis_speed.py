"""Times the commands that read a finishing-time fit, beside the fit's own time.

    python experiments/analysis_speed.py FIT.h5... [--rows 250000 2500000]

Each command runs in a process of its own, so start-up, reading and writing count. `grade` and `score` read
the fit's own runners. With --rows, `grade` alone is timed, on that many runners drawn from them: under the
fitted races' names, and as one race that the fit has not seen. Needs Linux, for the peak memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from study import markdown

from gpusampler.analysis.age_table import TABLES
from gpusampler.analysis.finish.posterior import Posterior, band_name
from gpusampler.data.output import write_table

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCH = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "gpusampler", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""


def measure(*arguments: str | os.PathLike[str]) -> dict[str, float]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _LAUNCH, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    cpu_s, peak_kib = map(float, done.stdout.split())
    wall_s = time.perf_counter() - start
    return {"wall s": round(wall_s, 1), "CPU s": round(cpu_s, 1), "peak MiB": round(peak_kib / 1024)}


def own_runners(posterior: Posterior) -> pd.DataFrame:
    kinds, kind = posterior.distinct(posterior.kinds)
    return pd.DataFrame(
        {
            "race": np.array(posterior.race_names)[posterior.inputs["race"]],
            "sex": np.array(posterior.sex_names)[posterior.kinds.sex],
            "age": np.array([band_name(*ends) for ends in zip(kinds.low, kinds.high, strict=True)])[kind],
            "finish_s": posterior.inputs["finish_s"].round(),
        }
    )


def every_command(fit: Path, runners: pd.DataFrame, file: Path) -> Iterator[dict[str, object]]:
    write_table(runners, file)
    commands: dict[str, list[str | Path]] = {
        "grade FILE": [file],
        "grade --time": ["--time", str(runners["finish_s"].median()), "--sex", "F", "--age", "45"],
        "score FILE": [file],
        "standards": [],
        "standards --standard": ["--standard", "boston-2026"],
    }
    commands |= {f"table --of {name}": ["--of", name] for name in TABLES}
    for name, options in commands.items():
        yield {"command": name, **measure(name.split()[0], fit, *options)}


def scaling(fit: Path, runners: pd.DataFrame, file: Path, sizes: list[int]) -> Iterator[dict[str, object]]:
    for name, changed in (("fitted races", {}), ("an unseen race", {"race": "elsewhere"})):
        for size in sizes:
            write_table(runners.sample(size, replace=True, random_state=0).assign(**changed), file)
            yield {"command": f"grade, {size:,} rows of {name}", **measure("grade", fit, file)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fits", type=Path, nargs="+")
    parser.add_argument("--rows", type=int, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for fit in arguments.fits:
            posterior = Posterior(fit, "this benchmark")
            given = fit, own_runners(posterior), Path(folder, "results.csv")
            timed = scaling(*given, arguments.rows) if arguments.rows else every_command(*given)
            facts = posterior.fit.attrs
            title = (
                f"{fit.name}: {facts['model']}, {len(given[1]):,} runners, fitted in {facts['seconds']:.1f} s"
            )
            print(markdown(title, pd.DataFrame(timed)), flush=True)


if __name__ == "__main__":
    main()
