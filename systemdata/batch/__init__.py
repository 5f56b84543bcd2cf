"""Each file here is a batch system, and defines two names.

`LRMS` lists the values of arc.conf's `lrms` that mean it, in lower case. `count_jobs(context)`
counts its unfinished jobs, under Slurm's names for their states.
"""
