"""The plain baselines: scikit-learn estimators, fitted and turned into arrays."""
