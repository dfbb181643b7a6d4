"""What the programs share: their data, and the loop that times them."""
