"""`jaxdgp.Classifier`: every method as a scikit-learn estimator."""
