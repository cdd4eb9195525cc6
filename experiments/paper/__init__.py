"""The parts of reproduce_paper.py. Each yields figures and tables, by file name or by title."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

Results = Iterator[tuple[str, Figure | pd.DataFrame]]
CLAIM = ["claim", "paper", "here"]
