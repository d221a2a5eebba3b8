"""The list of planners."""

from mendline.services.environments.go import GoPlanner
from mendline.services.environments.java import JavaPlanner
from mendline.services.environments.node import NodePlanner
from mendline.services.environments.planner import Planner
from mendline.services.environments.python.planner import PythonPlanner
from mendline.services.environments.rust import RustPlanner

PLANNERS: tuple[Planner, ...] = (
    # Python
    PythonPlanner(),
    # JavaScript and TypeScript
    NodePlanner(),
    # Go and Rust
    GoPlanner(),
    RustPlanner(),
    # Java
    JavaPlanner(),
)


def planner_for(language: str | None) -> Planner | None:
    return next((planner for planner in PLANNERS if language in planner.languages), None)
