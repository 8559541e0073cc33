"""The times that Jurczuk et al. (2016) print."""

# Table 3, by rows and attributes: seconds on one core of an i7-870, and on the fastest of their cards.
# Section 5.2 adds the two largest boards, as about 64 minutes and 2.5 hours.
SECONDS = {
    (1_000_000, 2): (29_000, 96),
    (5_000_000, 2): (191_249, 245),
    (10_000_000, 2): (322_000, 481),
    (20_000_000, 2): (727_000, 1113),
    (50_000_000, 2): (None, 3840),
    (100_000_000, 2): (None, 9000),
    (5_000_000, 18): (159_134, 277),
    (11_000_000, 28): (350_000, 606),
}
