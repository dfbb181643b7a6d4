"""Each module's CONTENDERS maps suite -> name -> a function from a case to the call to time.

That function may return None for a case that its contender has no form of. A call that has
a `forget` method is timed from its second use after each `forget()`, and so is never warm.
"""
