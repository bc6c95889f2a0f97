"""Constants on which the numba, torch and Triton versions of a filter must agree."""

import math

# Below this eps, the guided filter computes in float64: the rounding of float32 variances would show in the result.
MIN_FLOAT32_EPS = 1e-4
# The weight of a filled hole in joint bilateral upsampling. It counts only where no valid sample resembles the pixel.
MIN_CONFIDENCE = 2.0**-30
# The cost of a tap outside the sample grid. It is finite, so that differences of costs are never NaN.
OUTSIDE_COST = 1e30
# 2 ** -(EXP2_SCALE * d / sigma)^2 is the Gaussian exp(-d^2 / 2 sigma^2).
EXP2_SCALE = math.sqrt(math.log2(math.e) / 2)
