"""Bounds on what one input may make us do. An error that meets one names it."""

#: One cubin or PTX module inside a binary, after decompression. The largest in cuBLAS has 131 MiB.
MAX_PAYLOAD_BYTES = 1 << 30
#: Everything that is decompressed from one binary. PyTorch's CUDA library comes to 5 GiB.
MAX_BINARY_BYTES = 64 << 30
#: One member of a wheel or zip, which is unpacked into a temporary file.
MAX_MEMBER_BYTES = 8 << 30
#: Containers inside containers: a wheel that holds a static library that holds an object file is 3.
MAX_CONTAINER_DEPTH = 6
#: A compressed input or standard input, which is unpacked into a temporary file.
MAX_UNPACKED_BYTES = 32 << 30
#: How much larger than a compressed input, cubin or member its content may be. A cubin of cuBLAS reaches 111.
#: A report of like launches may go beyond.
MAX_COMPRESSION_RATIO = 1000
#: The same for all parts of a binary together. cuBLAS unpacks to 7 times its size.
MAX_BINARY_RATIO = 200
#: What a zstd stream may refer back to, which is memory. `zstd --long` needs this much.
MAX_WINDOW_BYTES = 128 << 20
#: Below this size no ratio is checked.
RATIO_FREE_BYTES = 256 << 20

#: A line of text. The longest are rows of `ncu --csv` with a value for each instruction.
MAX_LINE_CHARACTERS = 16 << 20
#: A text that is parsed as a whole, in memory: nvdisasm's JSON or DOT, or TensorRT's JSON or graph.
MAX_DOCUMENT_BYTES = 512 << 20
#: Sections of one ELF file. No cubin of cuBLAS has more than 2,400.
MAX_SECTIONS = 1_000_000
#: One function that is counted. A larger one is listed, without a verdict.
MAX_FUNCTION_BYTES = 64 << 20
#: One function that is decoded. A larger one still has its verdict. cuBLAS reaches 37,000.
MAX_FUNCTION_INSTRUCTIONS = 1_000_000
#: Blocks in the graph of one function, and loops inside loops. A nest's JSON grows with its depth squared.
MAX_BLOCKS, MAX_LOOP_DEPTH = 200_000, 2000

#: One run of a disassembler gets this long, and a second more for so many bytes: a fortieth of its speed.
DISASSEMBLER_SECONDS, DISASSEMBLER_BYTES_PER_SECOND = 60, 16_000
#: Graphviz's layout of one picture. A folded graph takes under a second; time grows faster than the graph.
MAX_LAYOUT_SECONDS = 60
