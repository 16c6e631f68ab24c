#!/bin/sh
# Install each peer into an environment of its own under the given folder, since their packages conflict with ours.
set -e
python3 -m venv "$1/rejax"
"$1/rejax/bin/pip" install jax==0.10.2 rejax==0.1.3 xminigrid==0.9.3
python3 -m venv "$1/puffer"
"$1/puffer/bin/pip" install torch==2.13.0 'numpy<2' wheel setuptools Cython
# Without NO_OCEAN, PufferLib's installer downloads binaries for its own games, none of which is MiniGrid.
# With it, the installer of 3.0.0 uses a name that it has not defined. It must not find nvcc, or it builds for CUDA.
echo 'import builtins; builtins.c_extension_paths = []' >"$1/puffer/sitecustomize.py"
NO_OCEAN=1 PATH=/usr/bin:/bin PYTHONPATH="$1/puffer" \
    "$1/puffer/bin/pip" install --no-build-isolation pufferlib==3.0.0 minigrid 'numpy<2'
