"""Print pip constraints that pin each dependency to the lowest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = {
    name: wanted for name, wanted in project["optional-dependencies"].items() if name not in ("bench", "test")
}
for requirement in sum(extras.values(), project["dependencies"]):
    name, lowest = re.match(r"[\w.-]+", requirement)[0], re.search(r">=([\w.]+)", requirement)
    if lowest:
        print(f"{name}=={lowest[1]}")
    elif name != project["name"]:
        raise SystemExit(f"pyproject.toml gives no lowest version of {name}")
