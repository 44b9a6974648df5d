"""A compiler from JAX functions to kernels in which each call has a thread or a vector lane. It knows nothing of MDPs.

A *lane* is one position in a CPU's vector register. The modules, in the order in which they work:

- `stablehlo` reads a traced function into the types of `program`, and `simplify` simplifies the result.
  `replacements` and `lapack` rewrite in JAX the routines that a kernel cannot call.
- `demand` decides which arrays to store. An element of any other array is computed where it is read.
- `statements`, `elements`, `indexing` and `arithmetic` write the function as the statements of `scalars`, on single
  numbers. `code` collects these, and uses `folding` to leave out those whose result is already known.
- `printing` prints the statements as C++ and CUDA, and `text` holds that source. A GPU needs nothing more.
- For a CPU, `costs` finds which values differ between lanes, and decides what to run in lanes. `vectors` and `lanes`
  print the vector code.
- `entry` wraps the text in a loop over a batch, and `host` or `cuda` builds and launches it.
- `kernel` makes the launch one JAX operation.
"""
