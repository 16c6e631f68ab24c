"""The W&B workspace for Vestige's runs."""

from typing import Any

from wandb_workspaces import workspaces
from wandb_workspaces.reports import v2 as panels


def workspace(entity: str, project: str) -> workspaces.Workspace:
    sections: dict[str, list[Any]] = {
        "Leak against return": [
            panels.ScatterPlot(title="The frontier", x="member_return", y="auc/calibrated"),
            panels.BarPlot(title="AUC", metrics=["auc/calibrated", "auc/critic-lr", "auc/return-only"]),
            panels.MediaBrowser(title="ROC curves", media_keys=["figures/roc_curves"]),
        ],
        "Learning": [panels.LinePlot(title="Training return", x="frames", y=["return/target 1", "return/shadow 1"])],
        "Unlearning": [
            panels.BarPlot(title="AUC", metrics=["auc/none", "auc/retrain", "auc/trajdeleter"]),
            panels.MediaBrowser(title="Forgetting against return", media_keys=["figures/forgetting_against_return"]),
        ],
        "Sweeps": [
            panels.MediaBrowser(title="Panels and frontier", media_keys=["figures/panels_1", "figures/frontier"]),
            panels.WeavePanelSummaryTable(table_name="tables/trials"),
        ],
    }
    opened = [workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()]
    return workspaces.Workspace(entity=entity, project=project, name="Vestige", sections=opened)
