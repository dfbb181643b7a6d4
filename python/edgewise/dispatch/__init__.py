"""How an op is declared, and which of its forms a call runs."""
