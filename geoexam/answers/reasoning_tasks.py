"""The 14 reasoning tasks of VLRS-Bench, with the dimension and group that each is scored under."""

from dataclasses import dataclass
from typing import Literal

Dimension = Literal["cognition", "decision", "prediction"]


@dataclass(frozen=True)
class ReasoningTask:
    name: str
    code: str
    """Its `job` in VLRS-Bench's own files."""
    dimension: Dimension
    subgroup: str

    @property
    def group(self) -> str:
        """`dimension/subgroup`, as the groups of CHOICE's tasks are written."""
        return f"{self.dimension}/{self.subgroup}"


REASONING_TASKS = {
    task.name: task
    for task in (
        ReasoningTask("causal_reasoning", "CR", "cognition", "spatial"),
        ReasoningTask("counterfactual_reasoning", "CFR", "cognition", "spatial"),
        ReasoningTask("mechanistic_interaction", "MIR", "cognition", "spatial"),
        ReasoningTask("semantic_integration", "SIR", "cognition", "spatial"),
        ReasoningTask("causal_chain", "ST-CCR", "cognition", "spatiotemporal"),
        ReasoningTask("temporal_counterfactual", "ST-CFR", "cognition", "spatiotemporal"),
        ReasoningTask("evolution_reasoning", "ST-ER", "cognition", "spatiotemporal"),
        ReasoningTask("consistency_reasoning", "ST-CR", "cognition", "spatiotemporal"),
        ReasoningTask("planning_reasoning", "PR", "decision", "before"),
        ReasoningTask("evaluation_reasoning", "ER", "decision", "after"),
        ReasoningTask("state_prediction", "ST-CS-PR", "prediction", "object"),
        ReasoningTask("shape_prediction", "ST-M-PR", "prediction", "object"),
        ReasoningTask("scenario_prediction", "ST-SU-PR", "prediction", "scene"),
        ReasoningTask("sequence_prediction", "ST-SQ-PR", "prediction", "scene"),
    )
}
BY_CODE = {task.code: task for task in REASONING_TASKS.values()}
