"""The half-life: the task length at which an agent succeeds half the time. SPEC.md defines the estimator."""
