"""An evaluator of Python that runs none of it. What it cannot know stays symbolic."""
