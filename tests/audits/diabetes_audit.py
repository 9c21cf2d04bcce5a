"""Audits an overfitted boosted model of the Diabetes data, and times our own part of that.

python -m tests.audits.diabetes_audit diabetic_data.csv WORKDIR
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import jaxdgp
from jaxdgp.workflows.audits import reference_training


def patients(path, count=20_000):
    """One visit each, and whether they came back."""
    visits = pd.read_csv(path, low_memory=False).drop_duplicates("patient_nbr")
    visits = visits.sample(count, random_state=0).drop(columns=["encounter_id", "patient_nbr"])
    readmitted = (visits.pop("readmitted") != "NO").to_numpy(int)
    for name in visits.select_dtypes(exclude="number"):
        visits[name] = visits[name].astype("category").cat.codes
    return visits.reset_index(drop=True), readmitted


def main(path, workdir):
    X, y = patients(path)
    member = np.random.default_rng(0).permutation(len(y)) < len(y) // 2
    model = HistGradientBoostingClassifier(max_iter=500, early_stopping=False, random_state=0)
    model.fit(X[member], y[member])
    run, spent = reference_training._run, []

    def timed(*arguments, **options):
        began = time.perf_counter()
        yield from run(*arguments, **options)
        spent.append(time.perf_counter() - began)

    reference_training._run = timed
    began = time.perf_counter()
    found = jaxdgp.audit_model(model, X, y, member, domain=["all"] * len(y), workdir=workdir)
    rest = time.perf_counter() - began - spent[0]
    for attack in ("loss", "lira", "rmia", "best"):
        auc, share = (found.metrics[f"mi/iid/{attack}/{name}"] for name in ("auc", "tpr@0.01"))
        print(f"{attack}: AUC {auc:.1%}, finds {share:.1%}")
    print(f"References {spent[0]:.1f} s; all else {rest:.1f} s, or {rest / spent[0]:.2f} of that.")


if __name__ == "__main__":
    main(*sys.argv[1:])
