"""What a run over many rows does with one row, wherever the rows come from and go to."""
