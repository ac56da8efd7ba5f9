"""How long labels take to come, and what follows for the predictions that still lack one.

`timing` counts predictions and labels by time, and `cohorts` reads those counts. `model` learns the
delays from them, `pace` and `evenness` test them, and `forecast` gives the labels still to come.
"""
