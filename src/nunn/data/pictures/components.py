"""The 8-connected components of a mask."""

import cv2
import numpy as np

from nunn.core.arrays import Array


class ConnectedComponents:
    """Components are indexed from 0. In `labels`, 0 is the background and index + 1 a component."""

    def __init__(self, mask: Array) -> None:
        label_count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        self.labels: Array = labels
        self.count = label_count - 1
        self.starts = stats[1:, [cv2.CC_STAT_TOP, cv2.CC_STAT_LEFT]].astype(int)
        self.stops = self.starts + stats[1:, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]]
        self.heights, self.widths = (self.stops - self.starts).T
        self.touches_border = ((self.starts == 0) | (self.stops == mask.shape)).any(axis=1)

    def create_mask(self, is_selected: Array) -> Array:
        return np.append(False, is_selected).take(self.labels)
