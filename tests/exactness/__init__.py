"""The two harnesses that hold the sampler to `tests.oracle`. See docs/exactness.md."""
