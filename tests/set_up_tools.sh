#!/bin/sh
# Installs the programs that the tests need and that pip can't provide. `make test` runs this.
set -eu
has() { command -v "$1" >/dev/null; }

if ! has redis-server && has micromamba; then
  micromamba create --yes --quiet --prefix "$PWD/.venv/tools" --channel conda-forge redis-server
fi

wanted=""
has git || wanted="$wanted git"
has redis-server || wanted="$wanted redis-server"
{ has chromium && has chromedriver; } || wanted="$wanted chromium chromium-driver"
[ -n "$wanted" ] || exit 0

if ! has apt-get; then
  echo "The tests need these programs. Install them with your system's package manager:$wanted" >&2
  exit 1
fi
if [ "$(id -u)" != 0 ]; then
  echo "The tests need programs that only root can install. Run: sudo apt-get install$wanted" >&2
  exit 1
fi
apt-get update --quiet
# shellcheck disable=SC2086  # One word for each package.
apt-get install --yes --quiet --no-install-recommends $wanted
