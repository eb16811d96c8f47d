"""scikit-learn pipelines whose features stay on the GPU from the cache to the network.

Steps between ToDevice and the network need scikit-learn's array API support: SCIPY_ARRAY_API=1 in
the environment, and `sklearn.set_config(array_api_dispatch=True)`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from gpufeed._checks import require

require("sklearn", "gpufeed.sklearn")

from gpufeed.sklearn._to_device import ToDevice  # noqa: E402

if TYPE_CHECKING:
    from gpufeed.sklearn._estimators import KerasClassifier, KerasRegressor

__all__ = ["KerasClassifier", "KerasRegressor", "ToDevice"]


def __getattr__(name: str) -> Any:
    """The estimators load on first use, so that a pipeline with no network needs no Keras."""
    if name not in __all__:
        raise AttributeError(f"module 'gpufeed.sklearn' has no attribute {name!r}")
    require("scikeras", f"gpufeed.sklearn.{name}")
    return getattr(importlib.import_module("gpufeed.sklearn._estimators"), name)
