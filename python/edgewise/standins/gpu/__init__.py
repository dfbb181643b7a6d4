"""Keeping the stand-ins' work on a GPU, where ours would go to the host or take many steps.

A *form* takes a function's arguments, and gives its result or None. It takes only the calls for
which it gives what the function promises; bad input is left to the function, which names the fault.
Some forms are plain torch ops. Others borrow a kernel from a real package, if one is installed.
"""
