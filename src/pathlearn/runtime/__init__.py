"""Runtime support: SIMD lanes, compilation, threads, map-and-merge and memory limits."""
