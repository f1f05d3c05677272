"""Understands everyday questions with no language model: the names first, then what is asked of them."""
