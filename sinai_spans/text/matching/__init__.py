"""Finding listed words in any script, however they are disguised. Word lists and newer models both use it.

`letters` says what a character may stand for, `speller` follows characters to the words that they may spell, `guards`
turns away ordinary text that spells one by chance, and `finder` puts the three together.
"""
