#!/bin/bash
# Rebuilds the binaries here, and the pages that come from ../reports. Needs nvcc 13, cuobjdump and ncu.
set -euo pipefail
cd "$(dirname "$0")"

nvcc -cubin -arch sm_90 addr.cu -o addr.cubin
nvcc -cubin -arch sm_90 stale.cu -o stale.cubin
nvcc -fatbin -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90 hop.cu -o hop.fatbin
cuobjdump -sass addr.cubin | gzip -9n > addr.cuobjdump.sass.gz

zoo=(-i ../reports/zoo_full.ncu-rep -k 'regex:^(hmma_f16|predicated_off|gather)$')
ncu "${zoo[@]}" --page source --print-source cuda,sass | gzip -9n > source_with_cuda.txt.gz
ncu "${zoo[@]}" --page raw --print-metric-instances details | gzip -9n > raw_instances.txt.gz
ncu "${zoo[@]}" --page raw --print-summary per-gpu --csv | gzip -9n > summary_per_gpu.csv.gz
ncu "${zoo[@]}" --print-summary per-gpu | gzip -9n > summary_per_gpu.txt.gz
ncu -i ../reports/zoo_default_set.ncu-rep --print-details all | gzip -9n > details_breakdown.txt.gz
