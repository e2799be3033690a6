"""The feedback page that each student gets: when it is written, what it says, and what it must never show."""

from nbgrader.preprocessors import NbGraderPreprocessor
from traitlets import List


class FeedbackStep(NbGraderPreprocessor):
    """A preprocessor for `nbgrader generate_feedback`."""

    display_data_priority = List[str]().tag(config=True)  # Unused, but nbconvert sets it and warns if it cannot.
