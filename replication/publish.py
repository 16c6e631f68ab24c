"""Rewrite the tables and figures of docs/results.md, and the leaderboard, from the files in replication/results/."""

import json
import re

from replication import critic_attack, deletion, leaderboard, offline, online, outside, protection, speed, trajdeleter
from replication.cells import markdown
from replication.figures import drawings
from replication.private_rl import tables as private_rl
from replication.real_logs import tables as real_logs
from replication.runs import DOCS

PAGE = DOCS / "results.md"
MARKED = re.compile(r"<!-- table: (\w+) -->.*?<!-- end -->", re.DOTALL)
TABLES = (
    real_logs.TABLES
    | private_rl.TABLES
    | leaderboard.TABLES
    | online.TABLES
    | critic_attack.TABLES
    | trajdeleter.TABLES
)
TABLES |= protection.TABLES | offline.TABLES | deletion.TABLES | outside.TABLES | speed.TABLES


def rebuilt(page: str) -> str:
    return MARKED.sub(lambda mark: f"<!-- table: {mark[1]} -->\n{markdown(TABLES[mark[1]]())}\n<!-- end -->", page)


if __name__ == "__main__":
    leaderboard.FILE.write_text(json.dumps(leaderboard.rows()) + "\n")
    PAGE.write_text(rebuilt(PAGE.read_text()))
    for name, picture in drawings():
        (DOCS / "figures" / f"{name}.svg").write_bytes(picture)
