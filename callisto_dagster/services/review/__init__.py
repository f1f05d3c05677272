"""Reviews a change: makes its report, stores it, and comments on its pull request."""
