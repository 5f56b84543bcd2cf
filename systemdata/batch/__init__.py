"""Each file here is a batch system, and defines two names.

`LRMS` lists the values of arc.conf's `lrms` that mean it, in lower case. `list_jobs(context)`
yields its unfinished jobs, under Slurm's names for their states.
"""
