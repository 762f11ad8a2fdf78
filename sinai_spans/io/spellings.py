"""Characters that an encoding can spell in two ways, as Shift JIS and Big5 can, kept as a file spelt them.

Python decodes both spellings to one character, and encodes that in one way only. So where every byte must be kept, the
other spelling is read as a stand-in from Unicode's last private plane, which these encodings do not reach.
"""

import re

FIRST_STAND_IN = 0x100000
MAX_CHARACTER_BYTES = 4
_STAND_IN = re.compile("([\U00100000-\U0010fffd])")


class Spellings:
    """The unusual spellings that one file has shown so far."""

    def __init__(self) -> None:
        self._stand_in_by_bytes: dict[bytes, str] = {}
        self._bytes_by_stand_in: dict[str, bytes] = {}
        self._character_by_stand_in: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self._stand_in_by_bytes)

    def with_stand_ins(self, text: str, data: bytes, encoding: str, errors: str) -> str:
        """Give `text`, which was decoded from `data`, a stand-in for each character that would encode to other bytes.

        Raises:
            ValueError: The encoding does not spell its characters one by one.
        """
        if text.encode(encoding, errors) == data:
            return text
        characters = []
        position = 0
        for character in text:
            usual = character.encode(encoding, errors)
            if data.startswith(usual, position):
                characters.append(character)
                position += len(usual)
            else:
                spelling = _spelling_of(character, data[position : position + MAX_CHARACTER_BYTES], encoding)
                characters.append(self._stand_in(character, spelling))
                position += len(spelling)
        return "".join(characters)

    def plain(self, text: str) -> str:
        """Put the real characters in place of their stand-ins. Every offset still holds."""
        return text.translate(self._character_by_stand_in)

    def encode(self, text: str, encoding: str, errors: str) -> bytes:
        """Encode a text, with the file's own bytes in place of each stand-in."""
        pieces = _STAND_IN.split(text) if self else [text]
        return b"".join(self._bytes_by_stand_in.get(piece) or piece.encode(encoding, errors) for piece in pieces)

    def _stand_in(self, character: str, spelling: bytes) -> str:
        if spelling not in self._stand_in_by_bytes:
            stand_in = chr(FIRST_STAND_IN + len(self._stand_in_by_bytes))
            self._stand_in_by_bytes[spelling] = stand_in
            self._bytes_by_stand_in[stand_in] = spelling
            self._character_by_stand_in[ord(stand_in)] = character
        return self._stand_in_by_bytes[spelling]


def _spelling_of(character: str, following: bytes, encoding: str) -> bytes:
    for length in range(1, len(following) + 1):
        if following[:length].decode(encoding, "replace") == character:
            return following[:length]
    raise ValueError(f"{encoding} does not spell its characters one by one")
