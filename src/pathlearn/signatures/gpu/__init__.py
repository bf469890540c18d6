"""The Triton back end of the signature operators."""
