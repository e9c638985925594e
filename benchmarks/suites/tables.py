"""The estimators beside scikit-learn and CatBoost, all with their default settings, on real tables."""

import sys
from collections.abc import Iterator, Sequence
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks import table_fits
from benchmarks.process import Child, alone
from benchmarks.settings import Settings
from benchmarks.tables import Row, Table

TABLES = ("adult", "bank", "california", "bike-hour", "wine", "bike-day", "titanic", "penguins")
MODELS = ("Ranvier", "MLP", "MLP-early", "HGB", "CatBoost")
GROWING_ROWS = (10_000, 100_000, 1_000_000)


def tables(settings: Settings) -> Iterator[Table]:
    """`--only` takes tables, models, or "growth". Each round is a split, with seeds from `--seed` upwards."""
    only = set(settings.only)
    if not only or only & {*TABLES, *MODELS}:
        names, models = ([name for name in known if name in only] or known for known in (TABLES, MODELS))
        seeds = range(settings.seed, settings.seed + settings.rounds)
        results = {(name, model): row for model in models for name, row in _results(model, names, seeds)}
        for figure, title, summary, summarise in [
            ("score", "Test accuracy or R²", "Mean", fmean),
            ("log loss", "Test log loss", "Mean", fmean),
            ("seconds", "Seconds to preprocess, fit and predict one split", "Total", sum),
            ("first seconds", "The same for the first split, with an empty kernel cache", "Total", sum),
        ]:
            shown = [name for name in names if figure in results[name, models[0]]]
            columns = {model: [results[name, model][figure] for name in shown] for model in models}
            rows = [*zip(shown, *columns.values()), (summary, *map(summarise, columns.values()))] if shown else []
            digits = 2 if summary == "Total" else 4
            yield Table(title, [{"Table": n} | {m: f"{v:.{digits}f}" for m, v in zip(models, row)} for n, *row in rows])
    if not only or "growth" in only:
        yield Table("Ranvier on a generated frame", [alone(table_fits.growth, rows) for rows in GROWING_ROWS])


def _results(model: str, names: Sequence[str], seeds: range) -> Iterator[tuple[str, Row]]:
    """Means over the splits. Ranvier meets each table in a new process with an empty cache, so compiling counts."""
    for together in [[name] for name in names] if model == "Ranvier" else [names]:
        with TemporaryDirectory() as cache, Child({"RANVIER_CACHE": cache}) as child:
            for name in together:
                splits = [child.call(table_fits.figures, name, model, seed) for seed in seeds]
                row = {figure: fmean(split[figure] for split in splits) for figure in splits[0]}
                row["first seconds"] = splits[0]["seconds"]
                print(model, name, *(f"{figure} {value:.4f}" for figure, value in row.items()), file=sys.stderr)
                yield name, row
