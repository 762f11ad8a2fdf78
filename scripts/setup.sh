# Sourced by the other scripts: makes .venv, installs the project with the extra named in $EXTRA, and activates it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || python3 -m venv .venv
. .venv/bin/activate
if ! cmp -s setup.cfg ".venv/installed-$EXTRA"; then
    # torch goes first and at the tested version, or pip may pick a larger build for Flair.
    python -m pip install --quiet torch==2.13.0
    python -m pip install --quiet --editable ".[$EXTRA]"
    cp setup.cfg ".venv/installed-$EXTRA"
fi
