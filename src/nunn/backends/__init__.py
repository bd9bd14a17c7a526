"""Back ends do the arithmetic of training and prediction. `registry` selects one by name."""
