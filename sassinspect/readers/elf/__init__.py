"""ELF files, and the cubins among them."""
