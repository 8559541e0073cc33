"""The figures that Jiang et al. (2024) print, for the three databases that we have."""

MINERS = ("PHUI-GA", "HUIM-IGA", "HUIF-PSO", "PHUI-Miner")

# Seconds for each of `MINERS`, by threshold: to 90% of the itemsets, or for the exact PHUI-Miner to all of them.
# The paper labels the third row of chess 590,000, like the second.
TABLE_4 = {
    "chess": {
        600_000: (0.32, 5.59, 12.1, 8.7),
        590_000: (0.38, 10.4, 18.9, 9.68),
        580_000: (0.56, 17.8, 28.8, 9.82),
        570_000: (0.79, 27.56, 57, 10.5),
        560_000: (1.07, 41.2, 102, 11.1),
    },
    "mushroom": {
        460_000: (0.52, 3.98, 8.2, 6.8),
        450_000: (0.7, 4.2, 10.7, 7.1),
        440_000: (1.03, 4.8, 16.44, 7.2),
        430_000: (1.53, 7.7, 21, 7.35),
        420_000: (2.58, 13.6, 28, 7.5),
    },
    "connect": {
        16_000_000: (3.36, 216, 518, 123),
        15_900_000: (4.1, 246, 572, 135),
        15_800_000: (5.0, 410, 965, 152),
        15_700_000: (6.4, 480, 1148, 162),
        15_600_000: (8.31, 632, 1564, 198),
    },
}

# What section 5.4 says of Figure 7: the speed-up of their GPU over their CPU. For a generation on connect it is
# 98 or 28.6: the databases are not named there, and Tables 3 and 4 order them differently.
FIGURE_7 = {
    "chess": {"generation": 9.4, "fpevc": 2},
    "mushroom": {"generation": 5, "fitness": 70},
    "connect": {"fpevc": 2.8, "fitness": 250},
}
