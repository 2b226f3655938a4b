"""Running chains: on threads or an executor, with checkpoints, progress and a way to stop."""
