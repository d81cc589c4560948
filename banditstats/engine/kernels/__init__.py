"""The code of the simulation loop. It runs both compiled and as plain Python.

`simulation` and `single_lane` hold the entry points, and the other modules hold the stages that they call.

LLVM vectorises the loops over `lane`, provided that they contain no library call, no inner loop and no store
at a computed index. Hence three idioms: `&` and `|` replace `and` and `or`, which would branch; both operands
of a conditional expression are loaded beforehand; and an update that applies to only some lanes stores the
previous value in the others.
"""
