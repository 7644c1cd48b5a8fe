#!/bin/bash
# Rebuilds cubins/ from src/. Needs no GPU: nvcc 13 on PATH, and the ptxas of CUDA 12.4 in $PTXAS12
# (pip install nvidia-cuda-nvcc-cu12==12.4.131). Run expected.py afterwards.
set -euo pipefail
: "${PTXAS12:?must name the ptxas of CUDA 12.4}"
cd "$(dirname "$0")/src"
mkdir -p ../cubins
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# compile SOURCE ARCH [OPTION...]
compile() { nvcc -O3 -cubin -arch="$2" "${@:3}" "$1.cu" -o "../cubins/$1.$2.cubin"; }

# nvcc 13 stops at sm_75, so its PTX is retargeted for the older ptxas, which also writes the older ELF layout.
compile_old() {
  nvcc -O3 -ptx -arch=compute_75 -DSM="${2#sm_}" "$1.cu" -o "$scratch/old.ptx"
  sed -i "s/^\.version .*/.version 8.4/; s/^\.target .*/.target $2/" "$scratch/old.ptx"
  "$PTXAS12" -arch="$2" "$scratch/old.ptx" -o "../cubins/$1.$2.cubin"
}

# nvcc records absolute source paths, which would tie the cubin to one machine.
compile_with_lines() {
  nvcc -O3 -ptx -lineinfo -arch="$2" "$1.cu" -o "$scratch/lines.ptx"
  sed -i -E '/^\s*\.file/s|"[^"]*/|"|' "$scratch/lines.ptx"
  ptxas -lineinfo -arch="$2" "$scratch/lines.ptx" -o "../cubins/$1.$2.cubin"
}

for arch in sm_75 sm_80 sm_86 sm_89 sm_90a sm_100a sm_120a; do
  compile matrix $arch
  compile control $arch
done
for arch in sm_75 sm_90a sm_120a; do compile arithmetic $arch; done
compile lookalikes sm_86
for arch in sm_75 sm_120a; do compile reuse $arch; done
for arch in sm_90 sm_90a; do compile stubs $arch; done
compile tcgen05 sm_100a
for arch in sm_80 sm_120a; do
  compile callee $arch -rdc=true
  compile undefined_callee $arch -rdc=true
done
for arch in sm_80 sm_120a; do compile_with_lines lineinfo $arch; done
compile_old matrix sm_70
compile_old control sm_70
compile_old control sm_61
../variants/build.sh
