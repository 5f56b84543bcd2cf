"""How a job can end: the words that `jobturnaround` may hold, and what each means."""

from __future__ import annotations

FINISH_STATES = ("completed", "failed", "cancelled")

#: Each `reason` of a failed job. Its meaning completes the sentence "It failed because ...".
REASONS = {
    "exit": "its program ended with an error",
    "walltime": "it ran past its time limit",
    "cputime": "it used more CPU time than its limit",
    "memory": "it used more memory than its limit",
    "node-failure": "its worker node failed",
    "killed": "the batch system, or someone using it, removed the job",
    "lost": "the batch system lost track of it",
    "submit": "it could not be submitted to the batch system",
    "stagein": "an input file could not be fetched",
    "stageout": "an output file could not be stored",
    "no-space": "a disk of the compute element was full",
    "client-upload": "its client did not upload an input file",
    "internal": "A-REX could not process it",
    "other": "of a cause that only ARC's own log can name",
}

#: Each `cause` that narrows down the reason `submit`. Its meaning completes the same sentence.
CAUSES = {
    "runtime-environment": "it asked for a runtime environment that is missing or not enabled",
}
