"""Whichever nullcline is on the path fits one table and then another, and saves the second model.

Prints the seconds of the second fit.
"""

import json
import sys
import time

import pandas as pd

import nullcline as nc

model, first, second, output = sys.argv[1:]
for table in map(pd.read_csv, (first, second)):
    began = time.perf_counter()
    fit = nc.fit(table, model)
    seconds = time.perf_counter() - began
fit.save(output)
print(json.dumps({"seconds": seconds}))
