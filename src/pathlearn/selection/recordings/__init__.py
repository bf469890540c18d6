"""The closed-form search over wide features of whole recordings."""
