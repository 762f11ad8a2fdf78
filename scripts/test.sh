#!/usr/bin/env bash
# Set up, then run the tests. Arguments go to pytest.
set -eo pipefail
EXTRA=test
. "$(dirname "$0")/setup.sh"
# The page's tests need Chromium and Firefox, and skip without them.
missing=()
command -v chromium >/dev/null || missing+=(chromium)
command -v firefox-esr >/dev/null || command -v firefox >/dev/null || missing+=(firefox-esr)
if [ "${#missing[@]}" -gt 0 ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" fonts-dejavu-core >/dev/null
fi
python -m pytest --numprocesses 2 --dist loadfile "$@"
