"""The algorithm of Beheshti Roui et al. (2021), as published."""
