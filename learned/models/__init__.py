"""The networks. Each package registers one, and imports its layers (and torch) only when the network is built.

The baselines of the two papers get what `jcnp` and `fwm` get: local contrast instead of raw values, a residual output
scaled by that contrast, and the same trainer. They were trained briefly, and run only when named or with `-m all`.
"""
