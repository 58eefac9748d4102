"""Import the exports of labelling platforms. `detect.py` lists them."""
