"""Operations, and their share of the peak."""
