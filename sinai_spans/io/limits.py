"""The limits on input, which `docs/files.md` states."""

MAX_POST = 2**20  # characters
MAX_ROW = 2**24  # characters of one row, line or JSON record
MAX_JSON_DEPTH = 64
MAX_XLSX_BYTES = 200 * 2**20  # unpacked
