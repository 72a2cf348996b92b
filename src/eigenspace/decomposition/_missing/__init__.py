"""Rows with gaps.

em     the steps of expectation-maximisation, and their acceleration
fit    `missing="em"`: from rows with gaps to a `Solution`
fill   the expected values of gaps under a fitted model
"""
