#!/usr/bin/env bash
# Set up, then run the tests. Arguments go to pytest.
set -eo pipefail
EXTRA=test
. "$(dirname "$0")/setup.sh"
# The page's tests need Chromium, and skip without it.
if ! command -v chromium >/dev/null && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi
python -m pytest --numprocesses 2 --dist loadfile "$@"
