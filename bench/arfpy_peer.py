"""Fit arfpy with its defaults, and sample as many rows. It needs older pandas and NumPy, so it is a program
for an environment of its own: `python arfpy_peer.py TRAIN.csv SAMPLES.csv CATEGORICAL...`."""

import sys
import time


def main(train_path: str, samples_path: str, *categorical: str) -> None:
    import numpy as np
    import pandas as pd
    from arfpy.arf import arf

    np.random.seed(0)
    train = pd.read_csv(train_path, dtype=dict.fromkeys(categorical, "category"))
    began = time.process_time()
    model = arf(train.copy(), verbose=False)
    model.forde()
    print(time.process_time() - began)
    model.forge(len(train)).to_csv(samples_path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
