#!/usr/bin/env bash
# Set up, then run the tests. Arguments go to pytest.
set -eo pipefail
EXTRA=test
. "$(dirname "$0")/setup.sh"
python -m pytest "$@"
