"""Names for the array types that the numerics pass around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
# The index type of every sparse matrix here, so that a compiled loop needs one signature.
SparseIndices = NDArray[np.int32]
Flags = NDArray[np.bool_]
