"""Rewrite the tables and figures of docs/results/, and the leaderboard, from the files in replication/results/."""

import json
import re

from replication import critic_attack, leaderboard, offline, online, speed, trajdeleter
from replication.cells import markdown
from replication.figures import drawings
from replication.private_rl import tables as private_rl
from replication.real_logs import tables as real_logs
from replication.runs import DOCS

PAGES = sorted((DOCS / "results").glob("*.md"))
MARKED = re.compile(r"<!-- table: (\w+) -->.*?<!-- end -->", re.DOTALL)
PARTS = real_logs, private_rl, leaderboard, critic_attack, online, trajdeleter, offline, speed
TABLES = {name: table for part in PARTS for name, table in part.TABLES.items()}


def rebuilt(page: str) -> str:
    return MARKED.sub(lambda mark: f"<!-- table: {mark[1]} -->\n{markdown(TABLES[mark[1]]())}\n<!-- end -->", page)


if __name__ == "__main__":
    leaderboard.FILE.write_text(json.dumps(leaderboard.rows()) + "\n")
    for page in PAGES:
        page.write_text(rebuilt(page.read_text()))
    for name, picture in drawings():
        (DOCS / "figures" / f"{name}.svg").write_bytes(picture)
