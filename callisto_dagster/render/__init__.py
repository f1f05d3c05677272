"""Turns results into words and pictures: `blocks/` says it, `formats/` prints it, `pictures/` draws it."""
