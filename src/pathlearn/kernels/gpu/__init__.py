"""The Triton back end of the kernel operators."""
