"""True answers in float64, none from eigenspace, and judges that hold results to them."""
