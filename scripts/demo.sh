#!/usr/bin/env bash
# Set up, then run the four SINAI recipes on the sample posts.
set -eo pipefail
EXTRA=train
. "$(dirname "$0")/setup.sh"
python run_experiments.py --sample "$@"
