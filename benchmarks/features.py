"""The features of all 70,000 digits. There is no peer."""

import numpy as np
from timing import Suite, agree

from mixlib import GradientFeatures, load_mnist


def main() -> None:
    suite, (train, _, test, _), features = Suite(__file__), load_mnist(), GradientFeatures()
    images = np.concatenate([train, test])
    times, answers = suite.race({"mixlib": lambda: features.fit_transform(images)})
    agree("A few images on their own", answers["mixlib"][::999], features.transform(images[::999]), 1e-12)
    suite.amount(f"{len(images):,} images", times["mixlib"], "s", 1.5)
    suite.save()


if __name__ == "__main__":
    main()
