"""Runs a DOLFINx script as it is, with some of its variables varied.

`model` is the model that the core sees, and `verification` its checks. They import no DOLFINx, and reach a
`sampler` in a `child` process or, for groups of ranks, in their own. The sampler has the `interpreter`
run the script, as `instrument` has compiled it, in a `sandbox`, while `injection` puts the values in.
"""
