"""A `Bank` and a `Report` for models that are a hierarchy of items, pairs, contexts and annotators.

A label type subclasses `model.Model` (the updates), `report.BlockReport` (labels in, results out) and
`bank.HierarchyBank` (which model a domain gets). `agreement` has the first two for a model that only counts right and
wrong answers. The other modules do the scheduling, removal, snapshots and sharing of trust.
"""
