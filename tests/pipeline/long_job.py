"""A job long enough to be stopped in mid-fit."""

import re

LONG = ("data.holdout=0", "preprocess.scale=none", "model.gamma=0.3", "cascade.max_rows=256", "cascade.partitions=8")


def run_id(job):
    return re.search(r"run (\w{32}) in", job.log)[1]
