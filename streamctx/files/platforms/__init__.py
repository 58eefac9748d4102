"""Import the exports of labelling platforms. `detect.py` lists them, and says what each module provides."""
