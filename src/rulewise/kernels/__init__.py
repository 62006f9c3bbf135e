"""The only place with Numba: arrays and scalars in, arrays out.

Numba's cache notices a change only in a kernel's own file. So kernels call across files only into `bits`; after
editing that file, delete this folder's `__pycache__`.
"""
