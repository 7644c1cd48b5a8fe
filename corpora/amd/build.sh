#!/bin/sh
# Rebuilds this folder with clang, lld and llvm-objdump 19. ROCm is not needed.
# gfx950 takes LLVM 20 or later: set NEW_CLANG and NEW_OBJDUMP, or its files are left as they are.
set -eu
cd "$(dirname "$0")"
CLANG=${CLANG:-clang-19} LLD=${LLD:-ld.lld-19} OBJDUMP=${OBJDUMP:-llvm-objdump-19}
HIP="-x hip -nogpulib -nogpuinc -O2 -fno-ident -cuid=corpus -ffile-prefix-map=$PWD=."

# build SOURCE ARCH NAME [FLAG...] makes the assembly, the code object and its disassembly.
build() {
  source=$1 arch=$2 name=$3.$2
  shift 3
  $CLANG $HIP --offload-arch="$arch" --offload-device-only "$@" -S "src/$source.hip" -o "$name.s"
  $CLANG -target amdgcn-amd-amdhsa -mcpu="$arch" -c "$name.s" -o "$name.o"
  $LLD -shared "$name.o" -o "$name.hsaco"
  rm "$name.o"
  $OBJDUMP -d "$name.hsaco" | gzip -9n >"$name.objdump.gz"
  gzip -9nf "$name.s"
}

for arch in gfx908 gfx90a gfx942 gfx1100 gfx1201; do build matrix $arch matrix; done
for arch in gfx90a gfx1100 gfx1201; do build arithmetic $arch arithmetic; done
build reuse gfx942 reuse
# With 4-bit branch offsets, most branches become s_getpc and s_setpc.
build matrix gfx90a long_branches -mllvm -amdgpu-s-branch-bits=4
build library gfx942 lines -gline-tables-only

TARGETS="--offload-arch=gfx90a --offload-arch=gfx942 --offload-arch=gfx1030"
$CLANG $HIP $TARGETS -fPIC -c src/library.hip -o library.o
$LLD -shared -s library.o -o library.so
$CLANG $HIP $TARGETS --offload-compress -c src/library.hip -o compressed.o
$CLANG $HIP $TARGETS --offload-device-only -c src/library.hip -o bundle.co
rm library.o

if [ -n "${NEW_CLANG:-}" ]; then
  CLANG=$NEW_CLANG OBJDUMP=$NEW_OBJDUMP LLD=${NEW_LLD:-$LLD}
  build matrix gfx950 matrix
fi
chmod -x ./*.hsaco library.so
