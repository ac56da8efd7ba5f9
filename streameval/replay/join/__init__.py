"""Join whole logs by id in bounded memory, here or as a shuffle on Dask.

1. Each log is read once, and spilled in `runs`. A run's ids are sorted by their hash.
2. A partition is a range of hashes, and so a piece of every run. Each is matched alone, and gives
   an answer for each of its predictions.
3. The predictions are read back with their answers, and counted in the order of their log.
"""
