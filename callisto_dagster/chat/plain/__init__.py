"""Answers English with no language model, and only if every word that carries meaning was used.

`text` turns a message into terms, with the help of `names`. Each of the `readers` tries to use all the terms
for one question, and `answers` runs what was understood. `conversation` joins these up, turn by turn.
"""
