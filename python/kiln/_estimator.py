"""What the scikit-learn estimators share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from kiln._handles import create, read_bytes
from kiln._matrix import Rows, refuse_containers
from kiln._session import Session, default_session
from kiln.errors import ArgumentError


def session_for(n_jobs: int | None) -> Session:
    """Return a session with the count of threads as joblib reads it, but all for None."""
    if n_jobs in (None, -1):
        return default_session()
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ArgumentError(f"n_jobs: got {n_jobs!r}, want a whole number that is not 0")
    cores = int(default_session().describe()["threads"])
    return Session(threads=min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs))


class Estimator(BaseEstimator):  # type: ignore[misc]
    """An estimator of dense or sparse rows, whose fitted _model is a handle of the library."""

    _kind: ClassVar[str]

    def _remember(self, arguments: dict[str, object]) -> None:
        """Set the constructor's locals as attributes."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _validated(self, rows: Rows, reset: bool, **rules: object) -> Rows:
        refuse_containers(rows)
        form = {"accept_sparse": "csr", "dtype": "numeric", "order": "C"}
        return validate_data(self, rows, reset=reset, **form, **rules)

    def _session(self) -> Session:
        return session_for(self.get_params()["n_jobs"])

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:
            state["_model"] = read_bytes(f"{self._kind}_encode", self._model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            state = state | {"_model": create(self._kind, f"{self._kind}_decode", state["_model"])}
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:  # noqa: ANN401 (scikit-learn is untyped)
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.get_params()["metric"] == "precomputed"
        return tags


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """An estimator that transforms rows, to float32."""

    def __sklearn_tags__(self) -> Any:  # noqa: ANN401
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
