"""The one statistical rule of both harnesses."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-6  # for each comparison; the suite makes about 3,000
ROUNDING = 1e-5  # the least standard error, since the kernels compute in float32


def standard_error(samples):
    """Of the mean over the first axis, whose entries are independent."""
    return np.maximum(np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples)), ROUNDING)


def allowed_errors(n_samples):
    """How many standard errors a right sampler stays within."""
    return stats.t.isf(FALSE_ALARM / 2, n_samples - 1)


def outliers(names, gaps):
    """{name: standard errors from zero}, for those columns of `gaps` whose mean is not plausibly zero."""
    scores, limit = np.mean(gaps, axis=0) / standard_error(gaps), allowed_errors(len(gaps))
    return {name: round(float(z), 1) for name, z in zip(names, scores, strict=True) if not abs(z) < limit}
