"""scikit-learn pipelines whose features stay on the GPU from the cache to the network.

Steps between ToDevice and the network need scikit-learn's array API support: SCIPY_ARRAY_API=1 in
the environment, and `sklearn.set_config(array_api_dispatch=True)`.
"""

from gpufeed._checks import require

require("scikeras", "gpufeed.sklearn")

from gpufeed.sklearn._estimators import KerasClassifier, KerasRegressor  # noqa: E402
from gpufeed.sklearn._to_device import ToDevice  # noqa: E402

__all__ = ["KerasClassifier", "KerasRegressor", "ToDevice"]
