"""The maths of the gold layer: a logistic regression on gold items that corrects a fit which never sees them."""
