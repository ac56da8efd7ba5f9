"""Follow a SQL query, so that each row counts once and no change goes unnoticed.

The state has a hash of every row that has counted (`counted`). A *pass* runs the query in order of
its cursor, and sets the rows against those hashes (`sweep`). Most passes are *polls*, which start
at a floor near the newest row (`cursor`). Now and then one is a *check*, which reads all rows. So
the floor only saves work: whatever a poll misses, the next check finds. Rows that have counted and
are no longer there were deleted or updated, and `changes` tells which.
"""
