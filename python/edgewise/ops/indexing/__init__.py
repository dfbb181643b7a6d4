"""Reading rows by a list that is new at each call, so that nothing is planned."""
