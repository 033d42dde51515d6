"""A column of free text in a model with learned transforms, which reads only the scores of a linear model of it."""

from pipeline.columns.kinds.text import TextKind
from svm_core.stored.text_score import TextScore


class TextScoreKind(TextKind):
    """No file proposes this kind. `features/text_score.py` makes it of a text."""

    input = TextScore
    learned_features = ("text_scores",)  # type: ignore[assignment]

    def libraries(self, spec: TextScore) -> list[str]:
        return ["scipy"]
