"""The constants of TeraSort's records. Importing them costs nothing."""

RECORD_NBYTES = 100
KEY_NBYTES = 10
FORMATS = ("teragen", "gensort", "gensort-skewed", "ascii", "ascii-skewed", "classic")
MOST_ROWS = 1 << 62
