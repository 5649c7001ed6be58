"""Stored experiments: the typed record, the folder under models/, and the ledger that indexes them."""
