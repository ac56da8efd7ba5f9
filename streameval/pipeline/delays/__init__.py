"""How long labels take to come, and what follows for the predictions that still lack one.

`timing` counts predictions and labels by time, and `cohorts` reads those counts. `model` learns the
`curves` of delays from them, which `pace` and `evenness` test. For a cell's `stretch` of time,
`bias` says which metrics they spoil, and `forecast` gives the labels that are still to come.
"""
