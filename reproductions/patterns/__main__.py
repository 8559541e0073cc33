"""Reproduce Ha and Moon (2015): Tables 1 to 3, section 5.3, and a test out of sample."""

from reproductions.patterns import constants, overfitting, speed
from reproductions.records import reproduce

EXPERIMENTS = {
    "evaluators": speed.evaluators,
    "evaluations": speed.evaluations,
    "out_of_sample": overfitting.out_of_sample,
    "constants": constants.constants,
}

if __name__ == "__main__":
    reproduce(__doc__, "patterns", EXPERIMENTS)
