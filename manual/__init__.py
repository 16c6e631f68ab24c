"""The code that writes the generated parts of the manual, and builds its site."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
