"""Chooses the nodes whose definitions a change may alter. The others are made only if it reaches them."""
