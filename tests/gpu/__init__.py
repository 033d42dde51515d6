"""The tests of the GPU's code that need no pytest, so that `make test-gpu` can run them on a bare machine."""
