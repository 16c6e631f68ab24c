"""The table of audits of agents that other libraries trained."""

import json
from collections import Counter

from replication.cells import Table, Tables, auc
from replication.runs import file_of


def outside_agents() -> Table:
    yield ["agent", "trained on the members", "strongest attack", "its AUC", "null audits", "of these, `leaks`"]
    for name, row in json.loads(file_of("outside-agents").read_text()).items():
        found, nulls = row["memoriser"], Counter(verdict for verdict, _ in row["nulls"])
        attack = f"`{found['verdict']}`", f"`{found['strongest']}`", auc(found)
        yield [name, *attack, str(nulls.total()), str(nulls["leaks"])]


TABLES: Tables = {"outside_agents": outside_agents}
