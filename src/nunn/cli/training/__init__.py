"""The implementation that the training commands share."""
