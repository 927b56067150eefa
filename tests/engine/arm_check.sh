#!/usr/bin/env bash
# Compile and run the fused CPU kernels on an emulated Arm processor. Needs Debian and qemu-user.
# Debian's arm64 Python and the arm64 wheels are unpacked into a temporary folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${1:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/{lists,archives}/partial
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
     -o Dir::State="$work" -o Dir::State::status=/dev/null -o Dir::Cache="$work" -o Debug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$work/root"; done
arm=(qemu-aarch64 -cpu neoverse-n1 -L "$work/root" "$work/root/usr/bin/python3")

"$python" -m pip install --quiet --no-compile --only-binary :all: --target "$work/wheels" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --python-version "$("${arm[@]}" -V | cut -d' ' -f2)" numba scipy threadpoolctl psutil pytest

# The emulator shows the host's /proc/cpuinfo, which is where LLVM would look.
env -u OPENBLAS_CORETYPE NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+dotprod \
    NUMBA_CACHE_DIR="$work/cache" PYTHONPATH=".:$work/wheels" "${arm[@]}" tests/engine/kernel_check.py
