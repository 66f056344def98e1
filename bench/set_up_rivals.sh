#!/bin/sh
# Builds the interpreters of the suites `rivals` and `jax` in .venv/rivals. `make rivals` runs this.
# Arguments name the ones to build. Without any, it builds them all.
set -eu
home="$PWD/.venv/rivals"
has() { command -v "$1" >/dev/null; }
install() { "$home/$name/bin/python" -m pip install --progress-bar off "$@"; }

# It sees the packages of .venv beneath its own, so the envs keep their libraries wherever a rival allows that.
layer_on_ours() {
  site='import sysconfig; print(sysconfig.get_path("purelib"))'
  .venv/bin/python -m venv --without-pip "$home/$name"
  packages=$("$home/$name/bin/python" -c "$site")
  .venv/bin/python -c "$site" > "$packages/beneath.pth"
}

# $1 is the program to use if it is there, and $2 the conda-forge package that provides it otherwise.
new_python() {
  if has "$1"; then
    "$1" -m venv "$home/$name"
  elif has micromamba; then
    micromamba create --yes --quiet --prefix "$home/$name" --channel conda-forge "$2" pip
  else
    echo "There is neither $1 nor micromamba, so the cases for Python $name will be skipped." >&2
    return 1
  fi
}

[ $# -gt 0 ] || set -- puffer pandas2 jax 3.14 3.14t
for name in "$@"; do
  # The mark is written last, so an interrupted build starts again.
  if [ "$home/$name/built" -nt "$0" ] && [ "$home/$name/built" -nt constraints.txt ]; then continue; fi
  rm -rf "${home:?}/$name"
  case $name in
    puffer)
      # Its pins ask for Gymnasium 0.29, which lacks the v5 envs, and NumPy 1. Its vector envs run on today's libraries too.
      layer_on_ours
      install --no-deps gym==0.23.0 gym-notices==0.1.0
      # The variables leave out its trainer and its C envs, which download libraries. Its setup.py then lacks a name.
      echo 'import builtins; builtins.c_extension_paths = []' > "$packages/setup.pth"
      NO_OCEAN=1 NO_TRAIN=1 install --no-deps --no-build-isolation pufferlib==3.0.0
      rm "$packages/setup.pth"
      # Importing it would leave a link in the current folder.
      sed -i.original "s/os.symlink(link_to, 'resources')/pass/" "$packages/pufferlib/__init__.py"
      ;;
    pandas2)
      layer_on_ours
      install tianshou==2.1.0
      ;;
    jax)
      # gymnax asks for a Gymnasium below 1.4, of which it uses only the spaces.
      layer_on_ours
      install --constraint constraints.txt jax==0.10.2 flax seaborn
      install --no-deps gymnax==1.1.0
      ;;
    3.14)
      new_python python3.14 'python=3.14.*=*_cp314' || continue
      install --constraint constraints.txt 'gymnasium[mujoco]' threadpoolctl ale-py opencv-python-headless
      ;;
    3.14t)
      # ale-py and OpenCV have no wheels for it.
      new_python python3.14t 'python-freethreading=3.14' || continue
      install --constraint constraints.txt 'gymnasium[mujoco]' threadpoolctl
      ;;
    *)
      echo "Unknown interpreter $name. Choose from: puffer, pandas2, jax, 3.14, 3.14t." >&2
      exit 2
      ;;
  esac
  touch "$home/$name/built"
done
