"""HEPData: records, their tables, and the observations that those stand for."""
