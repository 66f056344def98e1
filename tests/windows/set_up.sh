#!/bin/sh
# Builds a Windows Python in .venv/windows, and installs the project's wheel there. `make test-windows` runs this.
set -eu
home="$PWD/.venv/windows"
has() { command -v "$1" >/dev/null; }

if ! has micromamba; then
  echo "This needs micromamba, which fetches Python for Windows." >&2
  exit 1
fi
wanted='wine wine64 binutils-mingw-w64-x86-64'
if ! has wine || ! has x86_64-w64-mingw32-ld; then
  if ! has apt-get || [ "$(id -u)" != 0 ]; then
    echo "This needs Wine. On Debian or Ubuntu, run: sudo apt-get install $wanted" >&2
    exit 1
  fi
  apt-get update --quiet
  # shellcheck disable=SC2086  # One word for each package.
  apt-get install --yes --quiet --no-install-recommends $wanted
fi

install() {
  .venv/bin/pip install --quiet --no-compile --platform win_amd64 --python-version 3.11 --only-binary :all: \
    --constraint constraints.txt --upgrade --target "$home/python/Lib/site-packages" "$@"
}

rm -rf "$home/wheel"
.venv/bin/python -m build --wheel --no-isolation --outdir "$home/wheel" .
wheel=$(echo "$home"/wheel/*.whl)
if ! [ "$home/built" -nt "$0" ] || ! [ "$home/built" -nt constraints.txt ]; then
  rm -rf "$home/python"
  micromamba create --yes --quiet --platform win-64 --prefix "$home/python" --channel conda-forge python=3.11
  # pip judges markers by this machine, so constraints.txt stands in for its resolver.
  .venv/bin/python tests/windows/requirements.py > "$home/requirements.txt"
  install --no-deps --requirement "$home/requirements.txt"
  touch "$home/built"
fi
install --no-deps "$wheel"

# pydantic gets random bytes from a library that Wine 8 lacks. This one passes the call on to its older equivalent.
printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$home/random.def"
x86_64-w64-mingw32-ld --shared --entry 0 -o "$home/python/bcryptprimitives.dll" "$home/random.def"
.venv/bin/python tests/windows/git_bridge.py "$home/python/git.exe"
