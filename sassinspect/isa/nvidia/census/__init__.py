"""Counts instructions from their machine words, without a disassembler."""
