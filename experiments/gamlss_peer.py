"""R's GAMLSS on a training and a test table, for `peers.py`. It needs Rscript with the package gamlss."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

# Penalised splines for all four parameters, and one fit for each group, as growth charts are made.
_FIT = """
suppressMessages(library(gamlss))
given <- commandArgs(TRUE); train <- read.csv(given[1]); test <- read.csv(given[2])
chosen <- paste0(given[3], "o")  # with a log link for the median
for (label in unique(test$group)) {
  own <- train[train$group == label, c("x", "y")]; rows <- test$group == label
  fit <- gamlss(y ~ pb(x), ~ pb(x), ~ pb(x), ~ pb(x), family = chosen, data = own,
                trace = FALSE)
  capture.output(at <- predictAll(fit, newdata = test[rows, "x", drop = FALSE], data = own))
  at <- list(test$y[rows], at$mu, at$sigma, at$nu, at$tau)
  test[rows, "log_density"] <- do.call(paste0("d", given[3]), c(at, log = TRUE))
  test[rows, "centile"] <- 100 * do.call(paste0("p", given[3]), at)
}
test$seconds <- sum(proc.time()[1:2])
write.csv(test, given[2], row.names = FALSE)
"""


def gamlss(train: pd.DataFrame, test: pd.DataFrame, family: str = "BCT", power: float = 1) -> pd.DataFrame:
    """The test rows (`x`, `y`, `group`) with `log_density`, `centile` and the fit's CPU `seconds`."""
    with tempfile.TemporaryDirectory() as folder:
        script, *paths = (Path(folder, name) for name in ("fit.R", "train.csv", "test.csv"))
        script.write_text(_FIT)
        for table, path in zip((train, test), paths, strict=True):
            table.assign(x=np.power(table["x"], power)).to_csv(path, index=False)
        subprocess.run(["Rscript", script, *paths, family], check=True)
        return pd.read_csv(paths[1])


def example(name: str, x: str, y: str) -> pd.DataFrame:
    """One of the data sets that come with GAMLSS."""
    code = f'write.csv(na.omit(gamlss.data::{name}[c("{x}", "{y}")]), row.names = FALSE)'
    with subprocess.Popen(["Rscript", "-e", code], stdout=subprocess.PIPE) as process:
        return pd.read_csv(process.stdout).set_axis(["x", "y"], axis=1).assign(group="all")
