"""Read files of labels, and the exports of labelling platforms, into validated events."""
