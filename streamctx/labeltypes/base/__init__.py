"""What the folder of a label type provides. Each module there exports one object, under its own name in capitals.

codec.py       CODEC, a `base.codec.Codec`: reads labels
bank.py        BANK, a `base.codec.BankFactory`: fits them, and reports posteriors and cards
simulation.py  SIMULATION, a `base.simulation.Task` class for each type: makes up labels
metrics.py     METRICS, a `base.metrics.Metrics`: scores posteriors against gold
console.js     `display`, an entry for each type: shows them; see `service/console/label-types.js`
keys.py        KEYS, a `base.keys.Keys`: names the item of a label that has sides. Only such a type needs it.
columns.py     COLUMNS: finds the sides and the label among a file's columns. Likewise.
"""
