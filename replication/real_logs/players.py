"""Players of public goods games (Alsobay, Rand, Watts and Almaatouq 2025), as Psych-201 has their transcripts.

In each round a player gives a share of 20 coins to a fund, which is multiplied and shared out. The players of a game
see what the others gave.
"""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import pandas as pd

COINS, FEWEST_ROUNDS = 20, 2
RULES = {
    "punish": "punish|deduct",
    "reward": "reward",
    "all_or_none": "either|all or nothing",
}  # as the rules word them


def build(source: Path) -> pd.DataFrame:
    """`source` holds prompts.jsonl.zip of Psych-201's folder alsobay2025publicGoodsGame."""
    with zipfile.ZipFile(source / "prompts.jsonl.zip") as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".jsonl") and not name.startswith("__"))
        players = [json.loads(line) for line in archive.read(name).splitlines() if line.strip()]
    each = [[*_rounds(player["text"])] for player in players]
    rows = [
        row
        | {"owner": player["participant"], "episode": number, "game": player["experiment"], "terminal": row is own[-1]}
        for number, (player, own) in enumerate(zip(players, each, strict=True))
        if len(own) >= FEWEST_ROUNDS
        for row in own
    ]
    return pd.DataFrame(rows)


def _rounds(text: str) -> Iterator[dict[str, float]]:
    rules, *rounds = re.split(r"## Round \d+", text)
    size, multiplier = (
        float(re.findall(rf"{words} (\d+(?:\.\d+)?)", rules)[0]) for words in ("group of", "multiplier of")
    )
    game = {"obs_group": size / 20, "obs_return_rate": multiplier / size}
    game |= {f"obs_{name}": float(bool(re.search(words, rules, re.I))) for name, words in RULES.items()}
    given, others, gain = list[float](), 0.0, 0.0
    for text in rounds:
        if not (own := re.search(r"You contributed <<(\d+) coin", text)):
            continue
        seen = {"obs_round": len(given) / 30, **game, "obs_last_own": given[-1] if given else 0}
        seen |= {"obs_mean_own": fmean(given or [0]), "obs_last_others": others, "obs_last_gain": gain}
        theirs = [int(coins) / COINS for coins in re.findall(r"(?m)^[A-Z]+ contributed (\d+) coin", text)]
        found = re.search(r"You: Total round gains/losses are ([-+]?\d+)", text)
        others, gain = fmean(theirs or [0]), int(found[1]) / 100 if found else 0
        yield seen | {"step": len(given), "action": int(own[1]) / COINS, "reward": gain}
        given.append(int(own[1]) / COINS)
