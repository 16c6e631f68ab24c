"""Intensive-care stays, from the open demo of the eICU Collaborative Research Database (Pollard et al. 2018, ODbL 1.0).

A step is four hours. The action is the next step's fluid intake (none, or its quartile), plus 5 if a vasopressor ran.
The last reward is 1 for a patient who left the hospital alive, and else −1. It is not for clinical use.
"""

from pathlib import Path

import numpy as np
import pandas as pd

WINDOW, MOST_WINDOWS = 240, 20  # in minutes, and of a stay
VASOPRESSORS = "norepinephrine|levophed|epinephrine|phenylephrine|neosynephrine|neo-synephrine|vasopressin|dopamine"
PRESSURES = {"sys": "noninvasivesystolic", "dia": "noninvasivediastolic", "map": "noninvasivemean"}


def build(source: Path) -> pd.DataFrame:
    """`source` holds patient, vitalAperiodic, intakeOutput and infusionDrug as .csv.gz, in any letter case."""

    def table(name: str, time: str | None = None) -> pd.DataFrame:
        file = next(file for file in source.glob("*.csv*") if file.name.lower().startswith(f"{name}."))
        rows = pd.read_csv(file, low_memory=False).rename(columns={"patientunitstayid": "stay"})
        return rows.assign(step=rows[time] // WINDOW).query("0 <= step < @MOST_WINDOWS") if time else rows

    stays = table("patient").dropna(subset="hospitaldischargestatus").set_index("stay")
    pressures = table("vitalaperiodic", "observationoffset").groupby(["stay", "step"])
    fluids = table("intakeoutput", "intakeoutputoffset").drop_duplicates(["stay", "intakeoutputoffset"])
    drugs = table("infusiondrug", "infusionoffset")
    stays = stays[stays.index.isin(pressures.size().index.get_level_values("stay"))]
    windows = (stays.unitdischargeoffset // WINDOW).clip(upper=MOST_WINDOWS).loc[lambda count: count >= 4]
    steps = [(stay, step) for stay, count in windows.items() for step in range(count)]
    rows = pd.DataFrame(index=pd.MultiIndex.from_tuples(steps, names=["stay", "step"]))
    about = stays.loc[rows.index.get_level_values("stay")].set_axis(rows.index)
    rows["age"] = pd.to_numeric(about.age.replace("> 89", "90")) / 100
    rows["male"], rows["weight"] = (about.gender == "Male").astype(int), about.admissionweight / 100
    for name, column in PRESSURES.items():
        rows[name] = pressures[column].mean() / 100
    rows["map_min"] = pressures[PRESSURES["map"]].min() / 100
    rows = rows.groupby("stay").ffill()
    rows = rows.fillna(rows.median())
    given = fluids.groupby(["stay", "step"])[["intaketotal", "outputtotal"]].sum().reindex(rows.index).fillna(0).clip(0)
    rows["intake"], rows["output"] = (np.log1p(given[name]) / 8 for name in given)
    rows["balance"] = np.tanh((given.intaketotal - given.outputtotal).groupby("stay").cumsum() / 5000)
    running = drugs[drugs.drugname.str.contains(VASOPRESSORS, case=False)].set_index(["stay", "step"]).index
    rows["vaso"], rows["time"] = (
        rows.index.isin(running).astype(int),
        rows.index.get_level_values("step") / MOST_WINDOWS,
    )
    quartiles = [0, *given.intaketotal[given.intaketotal > 0].quantile([0.25, 0.5, 0.75])]
    treatment = pd.Series(np.searchsorted(quartiles, given.intaketotal), rows.index) + 5 * rows.vaso
    log = rows.add_prefix("obs_").assign(action=treatment.groupby("stay").shift(-1), owner=about.uniquepid)
    log = (
        log.assign(died=(about.hospitaldischargestatus == "Expired").astype(int)).dropna(subset="action").reset_index()
    )
    log["terminal"] = log.stay != log.stay.shift(-1)
    return log.assign(reward=log.terminal * (1 - 2 * log.died)).rename(columns={"stay": "episode"})
