"""The simulation engine: blocks of repetitions advance together in SIMD lanes, on one or more workers."""
