"""`make incidents` causes nine incidents on real ARC 7, and checks what the store says of each.

`running` drives a site through the `faults` in twenty minutes, and saves its records.
`stretching` slows their clock until a sample takes five minutes, as it does on a real host.
`playing` uploads them to a store, and `scoring` holds what it said against what was planted.
"""
