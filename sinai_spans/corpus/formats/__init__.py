"""Annotated corpora, and predictions to be scored against them.

`posts` reads a corpus with spans, and `judged` one with a verdict on each post. Both go through the table in
`registry`, which names a module for each format. The other modules hold what several formats share.
"""
